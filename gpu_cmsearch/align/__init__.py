"""Batched aligners."""
