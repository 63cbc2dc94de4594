"""Linear least squares that is right to the last digit."""
