"""Aligning and superposing C-alpha traces."""
