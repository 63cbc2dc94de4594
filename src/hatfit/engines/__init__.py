"""Where a function is mapped over the batches of a source, and its results merged."""
