"""Entropic transport. It imports `problem` and `costs`.

`entropic_batch` gives each item a dense `attempt` or a `structured` one. Both run the one loop,
`sinkhorn_newton`, under the `step_rule`. For dense costs it passes over `gibbs` or `large_kernel`.
`shared_cost` first tries a batch by matrix products. `sparse_rows` serves the maps' forces.
"""
