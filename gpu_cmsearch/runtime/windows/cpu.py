"""Windows on the CPU, by doubling their width."""

import numpy as np
from numpy.typing import NDArray


def window_sums(values: NDArray, first: int, width: int) -> NDArray:
    total, done = values, 1
    for bit in f"{width:b}"[1:]:
        total, done = total + np.roll(total, -done), 2 * done
        if bit == "1":
            total, done = total + np.roll(values, -done), done + 1
    return np.roll(total, -first) if first else total
