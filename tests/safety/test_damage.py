import h5py
import numpy as np
import pytest

import gpu_cmsearch as cm
from gpu_cmsearch.io import store


def arrays(path):
    """Return the bytes of every dataset, read by h5py alone."""
    found = {}

    def collect(name, item):
        if isinstance(item, h5py.Dataset):
            found[name] = item[()].tobytes()

    with h5py.File(path, locking=False) as file:
        file.visititems(collect)
    return found


def refusal(path):
    """Return the message with which `info` would refuse a file, or None."""
    try:
        with cm.Database.open(path) as db:
            db.describe()
    except cm.InputError as error:
        return str(error)
    return None


@pytest.mark.parametrize("share", [0.02, 0.5, 0.9999])
def test_a_truncated_file_is_refused_by_name_and_can_be_built_again(files, share):
    whole = files.db.read_bytes()
    files.db.write_bytes(whole[: int(share * len(whole))])
    assert refusal(files.db).startswith(f"{files.db} is damaged")
    store.check_replaceable(files.db)


@pytest.mark.parametrize("damage", ["bit", "page"])
def test_damage_anywhere_is_refused_or_in_padding(files, damage):
    whole, expected, rng = files.db.read_bytes(), arrays(files.db), np.random.default_rng(0)
    refused = 0
    for at in [*rng.integers(len(whole), size=30), *rng.integers(4096, size=20)]:
        changed = np.frombuffer(whole, np.uint8).copy()
        if damage == "bit":
            changed[at] ^= 1 << rng.integers(8)
        else:
            changed[at : at + 4096] = 0
        path = files.folder / f"damaged{at}.h5"
        changed.tofile(path)
        if message := refusal(path):
            assert message.startswith(str(path))
            refused += 1
        else:
            assert arrays(path) == expected
    assert refused > 25


def test_a_search_refuses_an_array_of_zeros(files, cli):
    with h5py.File(files.db) as file:
        data = file["cache/index/networks/delta/data"]
        offset, size = data.id.get_offset(), data.nbytes
    with files.db.open("rb+") as file:
        file.seek(offset)
        file.write(bytes(size))
    result = cli(*files.search, status=1)
    assert f"error: {files.db} is damaged" in result.stderr
    assert result.stdout == ""


def test_foreign_files_are_refused_by_name_and_never_replaced(files):
    with h5py.File(files.folder / "other.h5", "w") as file:
        file["scores"] = [1.0]
        file.attrs.update(format="a matrix", version=[1, 2])
    before = files.contents()
    for path in (files.queries, files.folder / "other.h5", files.folder):
        assert refusal(path).startswith(f"{path} is")
        assert "not a gpu-cmsearch database" in refusal(path)
        with pytest.raises(cm.InputError, match=r"not a database|is a folder"):
            cm.Database.build(path, structure_hits=files.structure)
    assert files.contents() == before


def test_a_newer_version_is_refused_with_both_numbers(files):
    with h5py.File(files.db, "r+") as file:
        file.attrs["version"] = store.VERSION + 1
    assert refusal(files.db) == (
        f"{files.db} has format version {store.VERSION + 1}, and this program reads versions "
        f"up to {store.VERSION}: upgrade gpu-cmsearch."
    )


def test_text_that_would_shift_a_list_is_refused(tmp_path):
    from gpu_cmsearch.io.store.group import write

    with h5py.File(tmp_path / "file.h5", "w") as file, pytest.raises(cm.InputError, match="break"):
        write(file, "labels", ["a.1.1.1\n", "b.1.1.1"])
