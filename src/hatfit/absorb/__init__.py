"""Absorbed effects: the intercepts of many levels, projected out of the rows."""
