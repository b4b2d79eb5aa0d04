"""All dynamic programming, with one engine for each recurrence.

sequence   the best local alignment, by a table of letters, with affine gaps
columns    the same between two profiles, whose scores it tabulates
posterior  the sum over all alignments (forward-backward)
free_gaps  the best path through any table of scores
structure  the best path between superposed chains, whose scores are never tabulated
"""
