"""Sequences that have been read and checked, waiting on disk for their turn."""

import pickle
from collections.abc import Iterable, Iterator
from itertools import islice
from tempfile import SpooledTemporaryFile

_IN_MEMORY_BYTES = 8 << 20
_RECORDS = 1024  # Written at a time.


class Spool:
    """Takes in all the (id, sequence) records, so that a fault shows before any work is done."""

    def __init__(self, records: Iterable[tuple[str, str]]) -> None:
        self.count = self.residues = 0
        self._file = SpooledTemporaryFile(_IN_MEMORY_BYTES)  # noqa: SIM115
        try:
            records = iter(records)
            while some := list(islice(records, _RECORDS)):
                pickle.dump(some, self._file)
                self.count += len(some)
                self.residues += sum(len(sequence) for _, sequence in some)
        except BaseException:
            self.close()
            raise

    def blocks(self, most_records: int, most_residues: float) -> Iterator[dict[str, str]]:
        """Yield the sequences by id, in order. A block ends once it reaches either size."""
        end, block, residues = self._file.seek(0, 2), {}, 0
        self._file.seek(0)
        while self._file.tell() < end:
            for name, sequence in pickle.load(self._file):
                block[name] = sequence
                residues += len(sequence)
                if len(block) >= most_records or residues >= most_residues:
                    yield block
                    block, residues = {}, 0
        if block:
            yield block

    def close(self) -> None:
        self._file.close()
