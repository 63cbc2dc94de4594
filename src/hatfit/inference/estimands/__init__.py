"""Quantities that are linear in the coefficients. `core` evaluates rows L; the rest build them."""
