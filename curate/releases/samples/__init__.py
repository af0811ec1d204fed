"""Harmless look-alikes of the real releases: their files, columns and quirks, with invented text.

The same arguments give the same rows on every machine and Python version. Scores and labels are
random and say nothing about the text.
"""
