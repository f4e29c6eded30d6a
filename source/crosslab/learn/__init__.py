"""PPO training, and the run folders that it leaves."""
