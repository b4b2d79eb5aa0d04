"""Four made-up proteins, in the layouts that archives and predictors publish."""

from typing import NamedTuple

from gpu_cmsearch.core.chains import Chain
from tests.support.packing import write_files, write_foldseek
from tests.support.proteins import make_families, pdb_text, write_text

CHAINS = list(make_families(2, 2, seed=1, lengths=(50, 60)).values())
EACH = list(enumerate(CHAINS))


class Source(NamedTuple):
    """What a database should hold: sequences by id, one group's name, and pLDDT or none."""

    sequences: dict
    group: str = ""
    predicted: bool = False


def write_all(folder):
    """Write the files that the manual's recipes name, and return each database's contents."""
    writers = _scope, _cath, _ecod, _ecoli, _predicted, _pdb, _pdb100
    return {write.__name__[1:]: write(folder) for write in writers}


def _fasta(path, headers, texts=None, more=""):
    texts = texts or [chain.sequence for chain in CHAINS]
    records = dict(zip(headers, texts, strict=True))
    write_text(path, "".join(f">{header}\n{text}\n" for header, text in records.items()) + more)
    return {header.split()[0]: text.upper() for header, text in records.items()}


def _confident(chain):
    lines = pdb_text(chain).splitlines(keepends=True)
    return "".join(line.replace(" 20.00", f" {80 + i % 15}.50") for i, line in enumerate(lines))


def _scope(folder):
    names = ["d9aaaa_", "d9aaba1", "d9aaca_", "d9aad.1"]
    files = {f"pdbstyle-2.08/aa/{names[i]}.ent": pdb_text(chain) for i, chain in EACH}
    halves = [Chain(CHAINS[3].sequence[s], CHAINS[3].xyz[s]) for s in (slice(25), slice(25, None))]
    files["pdbstyle-2.08/aa/d9aad.1.ent"] = pdb_text(*halves)
    write_files(folder / "all.tar.gz", files).rename(folder / "pdbstyle-sel-gs-bib-40-2.08.tgz")
    rows = [
        "# dir.des.scope.txt",
        "1\tcl\ta\t-\tAll alpha proteins",
        "2\tsf\ta.1.1\t-\tGlobin-like",
    ]
    rows += [f"{10 + i}\tpx\ta.{i // 2 + 1}.1.1\t{names[i]}\t{names[i][1:5]} A:" for i, _ in EACH]
    write_text(folder / "dir.des.scope.2.08-stable.txt", "\n".join(rows) + "\n")
    headers = [f"{name} a.1.1.1 (A:) A protein {{Yeast [TaxId: 4932]}}" for name in names]
    headers[3] = "g" + headers[3][1:]
    texts = [chain.sequence.lower() for chain in CHAINS]
    texts[3] = "X".join(half.sequence.lower() for half in halves)
    path = folder / "astral-scopedom-seqres-gd-sel-gs-bib-40-2.08.fa"
    return Source(_fasta(path, headers, texts), "Globin-like")


def _cath(folder):
    stem = "cath-dataset-nonredundant-S40"
    files = {f"dompdb/9aa{i}A01": pdb_text(chain) for i, chain in EACH}
    write_files(folder / "all.tar.gz", files).rename(folder / f"{stem}.pdb.tgz")
    rows = (
        f"9aa{i}A01     1    10{i // 2 + 8:6}    10" + "     1" * 5 + "    55 1.000\n"
        for i, _ in EACH
    )
    write_text(folder / "cath-domain-list.txt", "# FILE NAME: CathDomainList\n" + "".join(rows))
    write_text(
        folder / "cath-names.txt", "# FILE NAME: CathNames\n1.10.8    9aa0A01    :Helicase\n"
    )
    headers = [f"cath|4_4_0|9aa{i}A01/1-{len(chain)}" for i, chain in EACH]
    return Source(_fasta(folder / f"{stem}.fa", headers), "Helicase")


def _ecod(folder):
    stem = "ecod.latest.F70"
    files = {f"data/00001/00000123{i}/00000123{i}.pdbnum.pdb": pdb_text(c) for i, c in EACH}
    write_files(folder / f"{stem}.pdb.tar.gz", files)
    rows = ["#ECOD version develop292", "#uid\tecod_domain_id\tmanual_rep\tf_id\tpdb\tx_name"]
    rows += [
        f'00000123{i}\te9aa{i}A1\tAUTO_NONREP\t{i // 2 + 101}.1.1.2\t9aa{i}\t"HTH"' for i, _ in EACH
    ]
    write_text(folder / f"{stem}.domains.txt", "\n".join(rows) + "\n")
    headers = [f"00000123{i}|e9aa{i}A1|{i // 2 + 101}.1.1.2|A:1-55" for i, _ in EACH]
    return Source(_fasta(folder / f"{stem}.fasta.txt", headers), "HTH")


def _ecoli(folder):
    files = {f"AF-P0000{i}-F1-model_v6.pdb.gz": _confident(chain) for i, chain in EACH}
    write_files(folder / "UP000000625_83333_ECOLI_v6.tar", files)
    headers = [f"sp|P0000{i}|NAME{i}_ECOLI A protein OS=Escherichia coli" for i, _ in EACH]
    return Source(_fasta(folder / "UP000000625_83333.fasta.gz", headers), predicted=True)


def _predicted(folder):
    files = {}
    for i, chain in EACH:
        for rank, model in enumerate((chain, Chain(chain.sequence, chain.xyz * 1.05))):
            colabfold = (
                f"job{i}_unrelaxed_rank_00{rank + 1}_alphafold2_ptm_model_{2 - rank}_seed_000"
            )
            files[f"{colabfold}.pdb" if i < 2 else f"job{i}/ranked_{rank}.pdb"] = _confident(model)
    write_files(folder / "results", files | {"job0.a3m": ">101\nACD\n", "log.txt": "Done\n"})
    return Source(_fasta(folder / "jobs.fasta", [f"job{i}" for i, _ in EACH]), predicted=True)


def _pdb(folder):
    entries = {"9aba": CHAINS[:2], "9abb": CHAINS[2:3], "9abc": CHAINS[3:]}
    files = {f"ab/pdb{name}.ent.gz": pdb_text(*chains) for name, chains in entries.items()}
    write_files(folder / "mmCIF", files)
    headers = [f"9ab{c} mol:protein length:60  A PROTEIN" for c in ("a_A", "a_B", "b_A", "c_A")]
    texts = [f"MKQ{chain.sequence}EK" for chain in CHAINS]
    dna = ">9abb_B mol:na length:12  DNA (5'-D(*CP*GP)-3')\nCGCGAATTCGCG\n"
    return Source(_fasta(folder / "pdb_seqres.txt.gz", headers, texts, dna))


def _pdb100(folder):
    chains = {f"9aa{i}-assembly1.cif.gz_A": chain for i, chain in EACH}
    write_foldseek(folder / "pdb100", chains)
    names = list(chains)
    rows = (
        f"{names[a]}\t{names[b]}\t0.8\t0.8\t1\t45\t1\t45\n"
        for a, _ in EACH
        for b, _ in EACH
        if a // 2 == b // 2
    )
    header = "query\ttarget\tqtmscore\tttmscore\tqstart\tqend\ttstart\ttend\n"
    write_text(folder / "pdb100.tsv", header + "".join(rows))
    return Source({name: chain.sequence for name, chain in chains.items()})
