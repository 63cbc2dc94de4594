"""Summaries, plots and pages, made from plain records."""
