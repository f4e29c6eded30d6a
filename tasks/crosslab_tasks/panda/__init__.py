"""The Franka Emika Panda and its tasks."""
