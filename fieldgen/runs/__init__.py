"""The run folder, and loading a model from it."""
