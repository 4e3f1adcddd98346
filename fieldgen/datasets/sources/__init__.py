"""Where families come from: simulations, ERA5, files and pictures."""
