"""Passes that keep a Gram matrix for each group of rows, or for each response."""
