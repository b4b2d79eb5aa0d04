"""The primitives that a back end supplies."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from types import ModuleType
from typing import TYPE_CHECKING, Any, Protocol

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_array

from gpu_cmsearch.backends.program import Program
from gpu_cmsearch.runtime.arrays import Array, Csr, namespace

if TYPE_CHECKING:
    from gpu_cmsearch.backends.gumbel import GumbelKernels


@dataclass(frozen=True, eq=False)
class Top:
    """The best columns of each row of a solution.

    Attributes:
        columns: (rows, k), best first, equal values by ascending column; -1 past a row's last.
        values: (rows, k) the solution at those columns; 0 past a row's last.
        pinned: The solution at each stored entry of the `pinned` argument, in its order.
    """

    columns: NDArray[np.int32]
    values: NDArray[np.floating]
    pinned: NDArray[np.floating]

    @classmethod
    def empty(cls, starts: Csr, k: int, dtype: np.dtype, pinned: Csr | None) -> "Top":
        """Return uninitialised arrays on the device of `starts`, for a runner to fill."""
        xp, shape = namespace(starts.data), (starts.shape[0], k)
        entries = 0 if pinned is None else pinned.nnz
        return cls(xp.empty(shape, np.int32), xp.empty(shape, dtype), xp.empty(entries, dtype))


class Runner(Protocol):
    """A prepared solver.

    `starts` is (rows, n), float64, with no repeated entry. A row's result is the same, bit for
    bit, whatever the other rows are and however the work is divided.
    """

    def dense(self, starts: csr_array) -> NDArray[np.floating]:
        """Return the (rows, m) solution, on the host."""

    def top(self, starts: Csr, k: int, floor: float, pinned: Csr | None = None) -> Top:
        """Return each row's `k` largest values above `floor`, never holding rows x m.

        `1 <= k <= m`, `floor >= 0`, and `floor` is rounded to the solution's dtype.
        `pinned`, (rows, m), marks entries to report whatever their value. The two matrices may be
        on the host or on the back end's device, and the result is where they are.
        """


class Backend(Protocol):
    """A device, and the few operations that depend on it."""

    name: str
    substitutes: bool
    """Whether programs may hold `Substitution` steps."""
    block_cells: int
    """How many candidates a search ranks at a time."""
    block_scale: int
    """How many of a CPU's blocks of queries make one here."""

    @property
    def xp(self) -> ModuleType:
        """The array module, for dense algebra on the device."""

    def describe(self) -> str:
        """Name the hardware, in a few words."""

    def free_bytes(self) -> int:
        """Return the device memory that a job may still take."""

    def map(self, work: Callable[[Any], Any], blocks: Iterable[Any]) -> Iterator[Any]:
        """Yield `work(block)` in order, for work that is array operations on the device."""

    def select_top(self, scores: Array, k: int, floor: float) -> tuple[Array, Array]:
        """Return the `columns` and `values` of `Top` for the rows of a device array."""

    def eigh(self, matrix: Any) -> tuple[Any, Any]:
        """Return the eigenvalues and eigenvectors of a symmetric device array, or raise."""

    def load(self, program: Program, dtype: np.dtype) -> Runner:
        """Put a program's matrices on the device, in float32 or float64."""

    def gumbel(self) -> "GumbelKernels":
        """Return the primitives of the extreme-value fits."""
