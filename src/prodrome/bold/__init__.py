"""fMRI preprocessing."""
