"""From arrays, tables and files to batches of columns."""
