"""Turns BinaryCIF, which gemmi does not read, into mmCIF text."""

from itertools import pairwise
from typing import Any

import gemmi
import msgpack
import numpy as np
from numpy.typing import NDArray

from gpu_cmsearch.io.faults import DamagedError, TooLargeError

MAX_VALUES = 64_000_000
"""Three million atoms, as in the largest compressed mmCIF file."""

_TYPES = {1: "i1", 2: "<i2", 3: "<i4", 4: "u1", 5: "<u2", 6: "<u4", 32: "<f4", 33: "<f8"}


def as_mmcif(data: bytes) -> bytes:
    """Return the same tables as text."""
    document, count = gemmi.cif.Document(), 0
    try:
        for stored in msgpack.unpackb(data)["dataBlocks"]:
            count += sum(t["rowCount"] * len(t["columns"]) for t in stored["categories"])
            if count > MAX_VALUES:
                raise TooLargeError(f"it is past the limit of {MAX_VALUES:,} values for BinaryCIF")
            block = document.add_new_block(f"block{len(document)}")
            for table in stored["categories"]:
                if columns := table["columns"]:
                    names = [column["name"] for column in columns]
                    loop = block.init_mmcif_loop(f"_{table['name'].lstrip('_')}.", names)
                    loop.set_all_values([_cells(column, table["rowCount"]) for column in columns])
    except (AttributeError, LookupError, RuntimeError, TypeError, ValueError) as error:
        raise DamagedError(f"it is not valid BinaryCIF ({error!r:.100})") from None
    return document.as_string().encode()


def _cells(column: dict[str, Any], rows: int) -> list[str]:
    cells = _decoded(**column["data"]).astype(object)
    if len(cells) != rows:
        raise ValueError(f"{column['name']} has {len(cells)} of {rows} rows")
    if column.get("mask"):
        mask = _decoded(**column["mask"])
        cells[mask == 1], cells[mask == 2] = ".", "?"
    return list(map(str, cells))


def _decoded(data: Any, encoding: list[dict[str, Any]]) -> NDArray:
    """Undo the encodings, the last one first."""
    for step in reversed(encoding):
        match step["kind"]:
            case "ByteArray":
                data = np.frombuffer(data, _TYPES[step["type"]])
            case "FixedPoint":
                data = data / step["factor"]
            case "IntervalQuantization":
                data = np.interp(data, (0, step["numSteps"] - 1), (step["min"], step["max"]))
            case "RunLength":
                if data[1::2].sum(dtype=np.int64) > MAX_VALUES:
                    raise ValueError("a column is longer than its table")
                data = np.repeat(data[::2], data[1::2])
            case "Delta":
                data = step["origin"] + np.cumsum(data, dtype=np.int64)
            case "IntegerPacking":  # A value at its type's limit is added to the next.
                limits = np.iinfo(data.dtype)
                ends = (data != limits.max) & ((data != limits.min) | (limits.min == 0))
                data = np.diff(np.cumsum(data, dtype=np.int64)[ends], prepend=0)
            case "StringArray":
                offsets = _decoded(step["offsets"], step["offsetEncoding"]).tolist()
                texts = [gemmi.cif.quote(step["stringData"][a:b]) for a, b in pairwise(offsets)]
                data = np.array([*texts, "?"], object)[_decoded(data, step["dataEncoding"])]
            case kind:
                raise ValueError(f"the encoding {kind} is unknown")
    return data
