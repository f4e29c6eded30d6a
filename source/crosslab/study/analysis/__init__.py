"""Stored results, read into matrices, intervals and verdicts."""
