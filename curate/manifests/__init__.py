"""Reproducible selections of prompt IDs."""
