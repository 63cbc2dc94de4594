"""From batches of columns to blocks of the design matrix."""
