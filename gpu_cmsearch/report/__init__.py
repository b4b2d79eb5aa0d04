"""Figures, drawn with matplotlib's object interface so that no display is needed."""
