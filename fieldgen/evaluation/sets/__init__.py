"""Sets of fields on a grid, as every score reads them: in batches, under a mask, or resampled."""
