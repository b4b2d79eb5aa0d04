"""A profile for each protein, from the relatives that the networks give it, and their search."""
