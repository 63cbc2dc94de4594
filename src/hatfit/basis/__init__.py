"""Basis functions, one family to a file."""
