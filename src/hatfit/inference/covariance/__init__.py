"""Covariances that are measured from the residuals."""
