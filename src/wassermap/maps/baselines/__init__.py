"""The methods that the papers compare against. It imports `estimator` and the stages."""
