"""Dementia stage, from MRI slices."""
