"""Episodes drawn from a family's tasks, for training."""
