"""The projection, the influence of rows, and checks of the assumptions."""
