"""Tasks, and the vectorized environment that runs one on any engine."""
