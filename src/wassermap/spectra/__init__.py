"""Spectra, their metadata and their preprocessing."""
