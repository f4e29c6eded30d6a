"""The PAL Kangaroo, and its velocity-tracking task."""
