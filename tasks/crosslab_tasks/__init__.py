"""Tasks, each written once for every engine."""
