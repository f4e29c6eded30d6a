"""Watching a policy: in a browser, or as a video."""
