"""Entropic transport. It imports `problem` and `costs`.

An `attempt` runs the one loop, `sinkhorn_newton`, under the `step_rule`. The loop passes over the
kernel in `gibbs` or `large_kernel`. `sparse_rows` takes single steps inside the maps' forces.
"""
