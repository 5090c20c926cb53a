"""Gradients of an entropic solution, in NumPy. It imports `entropic`.

The objective's follows from the `envelope` theorem. Any other needs `implicit` differentiation.
"""
