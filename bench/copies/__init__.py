"""Sensitivity and E-values in databases that are redundant, small or searched with junk."""
