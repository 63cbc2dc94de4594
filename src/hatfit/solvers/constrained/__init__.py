"""Least squares under linear constraints, from the factor alone."""
