"""Models of the noise. Each is a map of the rows, after which ordinary least squares is right."""
