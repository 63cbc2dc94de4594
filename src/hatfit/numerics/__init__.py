"""Double-double arithmetic, and the kernels built on it."""
