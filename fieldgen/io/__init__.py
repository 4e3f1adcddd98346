"""The way from any file to fields with axes (sample, [channel,] y, x)."""
