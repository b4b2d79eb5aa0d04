"""`scop40`, and the half of it that nothing was fitted or tuned on."""

from gpu_cmsearch import Database
from gpu_cmsearch.database.inputs import load_labels
from gpu_cmsearch.io.fasta import read_alignments


def folder(data):
    return data / "data" / "scop40"


def build_scop(data, path, **options):
    """Build from the sequences, Foldseek's table and the 3Di letters, with no labels."""
    given = {
        "sequences": folder(data) / "sequences.fasta.gz",
        "structure_hits": folder(data) / "foldseek.tsv.gz",
        "structure_letters": folder(data) / "3di.fasta.gz",
    }
    return Database.build(path, **given | options)


def alignments(data):
    return read_alignments(folder(data) / "alignments.tar.gz")


def labels(data):
    return load_labels(folder(data) / "labels.tsv").codes


def untouched(code):
    """Pick the folds of even number."""
    return int(code.split(".")[1]) % 2 == 0
