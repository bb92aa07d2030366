"""Conversion from MCI to dementia, from resting-state fMRI and clinical tests."""
