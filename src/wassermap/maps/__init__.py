"""Maps of high-dimensional data, and the figures that judge them. It imports `transport` and `io`.

An `estimator` sends its rows through `metrics`, `neighbours`, `graph` and `layout`, in that order,
as its `method` says. Each of those stages imports only the ones before it. What is `fitted` places
new rows, goes into a `wmm_file`, and comes back by `saved`.
"""
