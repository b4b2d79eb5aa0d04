"""The encoded numbers here are worked out by hand, from the format's definition."""

import gzip

import gemmi
import msgpack
import numpy as np
import pytest

from gpu_cmsearch.core.errors import InputError, LimitError
from gpu_cmsearch.io.binary_cif import as_mmcif
from gpu_cmsearch.io.structures import read_structures
from tests.support.proteins import THREE_LETTERS, random_chain

CODES = {"i1": 1, "<i2": 2, "<i4": 3, "u1": 4, "<f4": 32}


def stored(numbers, dtype="<i4", *steps):
    encoding = [*steps, {"kind": "ByteArray", "type": CODES[dtype]}]
    return {"data": np.array(numbers, dtype).tobytes(), "encoding": encoding}


def strings(texts):
    kinds = sorted(set(texts))
    offsets = stored(np.cumsum([0, *map(len, kinds)]))
    places = stored([kinds.index(text) for text in texts])
    step = {"kind": "StringArray", "stringData": "".join(kinds), "dataEncoding": places["encoding"]}
    step |= {"offsets": offsets["data"], "offsetEncoding": offsets["encoding"]}
    return {"data": places["data"], "encoding": [step]}


def packed(rows, columns, mask=None, name="_atom_site"):
    listed = [{"name": key, "data": data, "mask": mask} for key, data in columns.items()]
    table = {"name": name, "rowCount": rows, "columns": listed}
    return msgpack.packb(
        {"version": "0.3.0", "dataBlocks": [{"header": "x", "categories": [table]}]}
    )


PACKING, DELTA = {"kind": "IntegerPacking"}, {"kind": "Delta", "origin": 1000}
STEPS = {"kind": "IntervalQuantization", "min": 1, "max": 2, "numSteps": 3}


@pytest.mark.parametrize(
    ("data", "mask", "cells"),
    [
        (stored([127, 2, -128, -1, 127, 0], "i1", PACKING), None, ["129", "-129", "127"]),
        (stored([255, 255, 1, 0], "u1", PACKING), None, ["511", "0"]),
        (stored([1, 2, -5, 1], "<i2", DELTA, {"kind": "RunLength"}), None, ["1001", "1002", "997"]),
        (stored([1250, -5], "<i4", {"kind": "FixedPoint", "factor": 100}), None, ["12.5", "-0.05"]),
        (stored([0, 1, 2], "u1", STEPS), None, ["1.0", "1.5", "2.0"]),
        (strings(["a b", "c", "c", "c"]), stored([0, 0, 1, 2], "u1"), ["'a b'", "c", ".", "?"]),
    ],
)
def test_each_encoding(data, mask, cells):
    text = as_mmcif(packed(len(cells), {"value": data}, mask, "table"))
    assert list(gemmi.cif.read_string(text.decode())[0].find_values("_table.value")) == cells


def test_a_file_is_read_whole_or_refused(tmp_path):
    chain, path = random_chain(np.random.default_rng(0), 20), tmp_path / "x.bcif.gz"
    columns = {
        "label_atom_id": strings(["CA"] * 20),
        "label_comp_id": strings([THREE_LETTERS[letter] for letter in chain.sequence]),
        "label_asym_id": strings(["A"] * 20),
        "auth_seq_id": stored(range(1, 21)),
        **{f"Cartn_{axis}": stored(chain.xyz[:, i], "<f4") for i, axis in enumerate("xyz")},
    }
    path.write_bytes(gzip.compress(whole := packed(20, columns)))
    found = read_structures([path])["x"]
    assert found.sequence == chain.sequence
    np.testing.assert_array_equal(found.xyz, chain.xyz)
    for data in (whole[:-30], packed(21, columns)):
        path.write_bytes(gzip.compress(data))
        with pytest.raises(InputError, match="not valid BinaryCIF"):
            read_structures([path])
    path.write_bytes(gzip.compress(packed(10**8, columns)))
    with pytest.raises(LimitError, match="64,000,000 values"):
        read_structures([path])
