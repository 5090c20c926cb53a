"""What every solver takes and fills in. It imports `costs`.

`marginals` are the weights, `constraint` is the rule that holds a plan to them, and `start` is
where a solver begins. `batch` joins them to the costs, and picks the small or the large path.
"""
