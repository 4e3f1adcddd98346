"""The whitened model, which learns one flow and takes its spectrum from the context."""
