"""All dynamic programming, with one engine for each recurrence.

sequence               the best local alignment, by a table of letters, with affine gaps
posterior              the sum over all alignments (forward-backward)
free_gaps              the best path through any table of scores
structure.shapes.scan  the best local score of two runs of vectors, by their cosines
"""
