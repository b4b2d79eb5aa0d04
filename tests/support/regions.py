"""A labelled database of made-up families, whose members 0 are left out to be joined as queries."""

from gpu_cmsearch import Database
from tests.support.proteins import family, write_fasta


def code(name):
    return f"a.{int(family(name)[1:]) + 1}.1.1"


def build(path, proteins, description="a protein", **more):
    known = {name: chain for name, chain in proteins.items() if not name.endswith("m0")}
    lines = [f"{n}\tpx\t{code(name)}\t{name}\tA:" for n, name in enumerate(known)]
    for group in sorted({code(name)[:-2] for name in known}):
        lines.append(f"0\tsf\t{group}\t-\tName of {group}")
    (labels := path.with_name("dir.des.scope.txt")).write_text("\n".join(lines) + "\n")
    records = {f"{name} {description}": chain.sequence for name, chain in known.items()}
    fasta = write_fasta(path.with_name("db.fasta"), records)
    return Database.build(path, sequences=fasta, structures=known, labels=labels, **more)
