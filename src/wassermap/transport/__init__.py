"""Optimal-transport solvers."""
