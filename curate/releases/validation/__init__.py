"""Validation: the checks that a release must pass before it is pinned, and their report."""
