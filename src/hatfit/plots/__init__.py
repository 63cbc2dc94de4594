"""Plots and the report. Each plot is one file, whose `picture` gathers what it shows."""
