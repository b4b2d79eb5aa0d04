"""Sliding windows along a vector, on either kind of device."""

from gpu_cmsearch.runtime.arrays import Array, primitives


def window_sums(values: Array, first: int, width: int = 1) -> Array:
    """Return, at each i, the sum of `width` values from place `i + first` on, wrapping round.

    Sums keep the values' type, so for flags they say whether any is set. A window reaches at most
    the vector's length away.
    """
    return primitives(__name__, values).window_sums(values, first, width)
