"""Plan a family's tasks, and write them."""
