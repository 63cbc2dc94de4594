"""Passes that keep groups of rows apart."""
