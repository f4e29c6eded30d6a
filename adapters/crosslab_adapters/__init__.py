"""One thin adapter per physics engine."""
