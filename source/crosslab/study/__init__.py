"""Evaluating trained policies across engines."""
