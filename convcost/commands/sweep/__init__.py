"""`sweep`: a grid of designs, counted together and filtered by limits."""
