"""Tests of terms, of hypotheses and of nested models."""
