"""Gathering what plots and the report show."""
