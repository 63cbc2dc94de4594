"""Scoring candidate models."""
