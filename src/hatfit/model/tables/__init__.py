"""Tables for a paper: plain cells, and the markup that they are written in."""
