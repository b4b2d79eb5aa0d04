"""What `info` says of a database."""

from dataclasses import asdict
from typing import Any

from gpu_cmsearch.io.store import Record, Store
from gpu_cmsearch.search.index import Index


def describe(store: Store) -> dict[str, dict[str, Any]]:
    """Check the whole file, and return its facts, section by section."""
    record, index = store.read("record", Record), store.read("index", Index)
    store.verify()
    file = {
        "path": str(store.path),
        "format version": store.version,
        "written by": record.program,
    }
    derived = {
        "sequence edges": index.networks.gamma.nnz // 2,
        "structure edges": index.networks.delta.nnz // 2,
        "links": index.networks.links.nnz,
        "calibration queries": index.ranker.queries,
    }
    settings = {k.replace("_", " "): v for k, v in asdict(index.options).items() if v is not None}
    inputs = {
        f"{number}. {given.role}": f"{given.name}  sha256 {given.sha256 or 'unknown'}"
        for number, given in enumerate(record.inputs, 1)
    }
    return {"Database": file | record.counts | derived, "Settings": settings, "Inputs": inputs}
