"""From a query's direct hits to its ranked list: candidates, the final score, E-values, paths."""
