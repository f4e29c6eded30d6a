"""Runs in Isaac Lab's environment as the top-level package `lab_worker`, without crosslab."""
