"""Plans, the jobs that they expand into, and where those run."""
