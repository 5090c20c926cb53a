"""Classifiers, grouped splits and the comparison of methods."""
