"""The `crosslab` command."""
