"""Ways to minimise the sum of squares."""
