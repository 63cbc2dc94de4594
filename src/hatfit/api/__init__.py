"""The public functions: they check their arguments and wire the layers together."""
