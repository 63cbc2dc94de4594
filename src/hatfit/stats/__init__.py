"""Statistics of a solution."""
