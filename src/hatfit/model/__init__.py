"""Fitted models: results, prediction and the saved format."""
