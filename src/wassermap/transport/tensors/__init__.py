"""Transport on PyTorch tensors, imported only once a tensor is passed. It imports `dispatch`.

`tensor_results` calls the `operators`, which work `on_cpu` by the NumPy solvers, or `on_device` by
the loops in `device`.
"""
