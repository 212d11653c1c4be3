"""Statistics that judge predictions and denoised counts."""
