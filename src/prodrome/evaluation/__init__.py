"""Metrics, calibration and explanations."""
