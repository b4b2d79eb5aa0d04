"""Each protein is one protein, whatever the inputs call it."""

from dataclasses import replace
from itertools import product

import numpy as np
import pytest

import gpu_cmsearch as cm
from gpu_cmsearch.core.chains import Chain
from gpu_cmsearch.core.pieces import Pieces
from tests.support.databases import evalues, hits_only, tm_scores
from tests.support.proteins import (
    atom_lines,
    make_families,
    moved,
    pdb_text,
    random_sequence,
    sequences,
    write_fasta,
    write_pdbs,
    write_text,
)

PROTEINS = make_families(2, 2, seed=3)
CHAINS = list(PROTEINS.values())
RNG = np.random.default_rng(0)


def first_hits(db, queries):
    return {row["query"]: row["target"] for row in db.search(queries, top=1).to_pylist()}


def assert_each_finds_itself(db, records):
    assert db.ids == sorted(records)
    assert first_hits(db, records) == {name: name for name in records}


@pytest.mark.parametrize(
    ("other", "also_a_query"),
    [*product(["a.pdb", "pdb/a.ent.gz", "a_MODEL_2", "sp|a|X"], [False, True]), ("a.cif_A", False)],
)
def test_a_query_keeps_its_hit_when_another_spells_it_otherwise(tmp_path, other, also_a_query):
    db = cm.Database.build(
        tmp_path / "db",
        sequence_hits=evalues([("a", "b", 1e-20), ("c", "c", 0)]),
        structure_hits=tm_scores([("a", "b", 0.8), ("c", "c", 1)]),
    )
    own = [("q", other, 1e-30), ("q", "c", 1e-3)]
    batch = [*own, ("r", "a", 1e-9), *[(other, "b", 1e-9)] * also_a_query]
    alone, together = (db.search(evalues(rows)).to_pylist() for rows in (own, batch))
    assert [row for row in together if row["query"] == "q"] == alone
    assert (alone[0]["target"], alone[0]["direct_evalue"]) == ("a", 1e-30)


@pytest.mark.parametrize(
    ("header", "file"),
    [
        ("sp|P0000{}|X_ECOLI", "AF-P0000{}-F1-model_v4.pdb.gz"),
        ("tr|A0A00000A{}|X_ECOLI", "AF-A0A00000A{}-F1-model_v6.pdb"),
        ("cath|4_3_0|1ab{}A01/5-80_90-99", "1ab{}A01"),
        ("1ab{}_A", "ab/pdb1ab{}.ent.gz"),
        ("1AB{}_A", "1ab{}.pdb"),
        ("job{}", "job{}_unrelaxed_rank_001_alphafold2_ptm_model_4_seed_000.pdb"),
        ("00000001{0}|e1ab{0}A1|2.1.1.7|A:1-80", "00000001{}.pdbnum.pdb"),
        ("sequence{}", "no_such_name{}.pdb"),
    ],
)
def test_sequences_join_their_structures_as_published(tmp_path, header, file):
    records = {header.format(i): chain.sequence for i, chain in enumerate(CHAINS)}
    for i, chain in enumerate(CHAINS):
        write_text(tmp_path / "pdb" / file.format(i), pdb_text(chain))
    fasta = write_fasta(tmp_path / "db.fasta", records)
    assert_each_finds_itself(
        cm.Database.build(tmp_path / "db", sequences=fasta, structures=tmp_path / "pdb"), records
    )


def test_a_homodimer_joins_the_record_of_its_entry(tmp_path):
    a, _, b, c = CHAINS
    write_text(tmp_path / "pdb/1aaa.pdb", pdb_text(a, Chain(a.sequence[2:], moved(RNG, a.xyz[2:]))))
    write_text(tmp_path / "pdb/1aab.pdb", pdb_text(b, b, c))
    # RCSB has a record for each kind of chain.
    records = {"1aaa": a.sequence, "1AAB_1|Chains": b.sequence, "1AAB_2|Chain": c.sequence}
    db = cm.Database.build(tmp_path / "db", sequences=records, structures=tmp_path / "pdb")
    assert_each_finds_itself(db, records)


def test_a_chain_is_not_given_another_chain_s_sequence(tmp_path):
    a, b, c, _ = CHAINS
    db = cm.Database.build(
        tmp_path / "db",
        sequences={"1aaa_A": a.sequence, "b": b.sequence},
        structures={"1aaa": c, "b": b},
    )
    assert db.ids == ["1aaa", "1aaa_A", "b"]


@pytest.mark.parametrize(
    "names",
    [
        ("gene_1", "gene_2"),
        ("mutant_A", "mutant_B"),
        ("1mba", "1mba_H64W"),
        ("1mba_A", "1mba_B"),
        ("Mb_WT", "Mb_WT-2"),
        ("gut-assembly1_7", "gut-assembly2_7"),
    ],
)
def test_a_variant_with_no_record_is_kept(tmp_path, names):
    wild = CHAINS[0]
    chains = dict(zip(names, (wild, Chain("W" + wild.sequence[1:], wild.xyz)), strict=True))
    folder = write_pdbs(tmp_path / "pdb", chains)
    db = cm.Database.build(tmp_path / "db", sequences={names[0]: wild.sequence}, structures=folder)
    assert_each_finds_itself(db, sequences(chains))
    grown = cm.Database.build(tmp_path / "grown", structures=folder / f"{names[0]}.pdb")
    assert grown.add(structures=folder / f"{names[1]}.pdb") == 1


def test_jobs_join_their_records_however_the_predictor_spells_them(tmp_path):
    records = {"tufA": CHAINS[0].sequence, "tufB": CHAINS[0].sequence, "My-Job": CHAINS[2].sequence}
    for name, chain in (
        ("tufb", CHAINS[0]),
        ("tufa", CHAINS[0]),
        ("fold_my_job_model_0", CHAINS[2]),
    ):
        write_pdbs(tmp_path / "jobs", {name: Chain(chain.sequence[1:], chain.xyz[1:])})
    db = cm.Database.build(tmp_path / "db", sequences=records, structures=tmp_path / "jobs")
    assert db.ids == sorted(records)


def test_a_lone_chain_takes_the_record_of_its_letter(tmp_path):
    file = write_text(tmp_path / "pdb1aaa.ent", "".join(atom_lines(CHAINS[0], "B")) + "END\n")
    records = dict.fromkeys(["1aaa_A", "1aaa_B"], CHAINS[0].sequence)
    db = cm.Database.build(tmp_path / "db", sequences=records, structures=file)
    assert first_hits(db, records) == dict.fromkeys(records, "1aaa_B")


@pytest.mark.parametrize("with_files", [False, True])
def test_rcsb_s_records_join_a_table_of_models(tmp_path, with_files):
    a, _, b, c = CHAINS
    headers = ["1AAA_1|Chains A, C[auth B]|x|y", "1AAA_2|Chain D|x|y", "1AAB_1|Chain A|x|y"]
    records = dict(zip(headers, (a.sequence, b.sequence, c.sequence), strict=True))
    write_text(
        tmp_path / "pdb/1aaa.pdb", pdb_text(a, a)[:-4] + "".join(atom_lines(b, "D")) + "END\n"
    )
    write_text(tmp_path / "pdb/1aab.pdb", pdb_text(c))
    names = [f"1aaa_MODEL_{model}_{chain}" for model in (1, 2) for chain in "ABD"] + ["1aab"]
    db = cm.Database.build(
        tmp_path / "db",
        sequences=write_fasta(tmp_path / "db.fasta", records),
        structures=tmp_path / "pdb" if with_files else None,
        structure_hits=tm_scores([(name, name, 1) for name in names]),
    )
    assert_each_finds_itself(db, {name.split()[0]: text for name, text in records.items()})


def test_names_that_the_inputs_taught_serve_later_commands(tmp_path):
    folder = write_pdbs(tmp_path / "pdb", {"000000012.pdbnum": CHAINS[0], "other": CHAINS[2]})
    records = {"first": CHAINS[0].sequence, "second": CHAINS[2].sequence}
    cm.Database.build(tmp_path / "db", sequences=records, structures=folder).close()
    db = cm.Database.open(tmp_path / "db")
    assert first_hits(db, evalues([("q", "000000012.pdbnum.pdb", 1e-9)])) == {"q": "first"}
    assert db.add(structures=folder) == 0


def test_a_later_fasta_joins_the_chains_of_its_residues(tmp_path):
    db = cm.Database.build(tmp_path / "db", structures={"AF-P00001-F1-model_v4": CHAINS[0]})
    assert db.add(sequences={"sp|P00001|X": CHAINS[0].sequence}) == 0


def test_a_table_s_ranges_in_one_chain_of_a_domain_are_not_the_domain_s(tmp_path):
    rows = [("d1aaa.1_A", "b", 0.7), ("d1aaa.1_B", "c", 0.7)]
    pieces = Pieces.of([[(1, 50, 5, 55, "25M1D25M")]] * 2)
    table = replace(tm_scores(rows), ranges=pieces.ranges, pieces=pieces)
    db = cm.Database.build(
        tmp_path / "db", sequence_hits=evalues([("d1aaa.1", "b", 1e-9)]), structure_hits=table
    )
    assert db.sources.structure_pairs[0].ranges.tolist() == [[0, 0, 5, 55]] * 2
    assert not len(db.sources.structure_pairs[0].pieces.runs)


def test_a_complex_s_chains_join_its_numbered_records(tmp_path):
    a, _, b, _ = CHAINS
    fasta = write_fasta(tmp_path / "job.fasta", {"job": f"{a.sequence}:{b.sequence}"})
    model = write_text(tmp_path / "job_unrelaxed_rank_001_multimer_model_1.pdb", pdb_text(b, a))
    db = cm.Database.build(tmp_path / "db", sequences=fasta, structures=model)
    assert_each_finds_itself(db, {"job_1": a.sequence, "job_2": b.sequence})


def test_a_later_fragment_is_a_protein_of_its_own(tmp_path):
    a, _, b, _ = CHAINS
    chains = {"AF-P00001-F1-model_v4": a, "AF-P00001-F2-model_v4": b}
    whole = {"sp|P00001|X": a.sequence + b.sequence}
    db = cm.Database.build(tmp_path / "db", sequences=whole, structures=chains)
    assert db.ids == ["AF-P00001-F2-model_v4", "sp|P00001|X"]
    assert first_hits(db, {"q": b.sequence}) == {"q": "AF-P00001-F2-model_v4"}


def test_models_and_assembly_copies_are_listed_once(tmp_path):
    records = dict(zip(["1aaa_A", "1aab_A", "1aac_A"], sequences(PROTEINS).values(), strict=False))
    names = ["1aaa_MODEL_1_A", "1aaa_MODEL_2_A", "1aab_A", "1aab_A-2", "1aac-assembly1.cif.gz_A"]
    rows = [(a, b, 0.99 if a[:4] == b[:4] else 0.6) for a in names for b in names]
    db = cm.Database.build(tmp_path / "db", sequences=records, structure_hits=tm_scores(rows))
    assert_each_finds_itself(db, records)


@pytest.mark.parametrize(
    "names",
    [
        ("HLA_A-11", "HLA_A-2"),
        ("Mb_WT", "Mb_WT-2"),
        ("gene_1", "gene_1-120", "gene_1-300"),
        ("P1", "P1-2"),
    ],
)
def test_alleles_regions_and_isoforms_are_no_copies(tmp_path, names):
    rows = list(product(names, names, [0.9]))
    tables = {"sequence_hits": evalues(rows), "structure_hits": tm_scores(rows)}
    for inputs in (tables, {"structures": dict.fromkeys(names, CHAINS[0])}):
        assert cm.Database.build(tmp_path / "db", **inputs).ids == list(names)


def test_a_table_s_identical_chains_join_their_entry(tmp_path):
    records = {"1aaa": CHAINS[0].sequence, "1aab": CHAINS[2].sequence}
    rows = [("1aaa_A", "1aaa_B", 0.99), ("1aaa_B", "1aab", 0.3), ("1aab", "1aab", 1)]
    db = cm.Database.build(tmp_path / "db", sequences=records, structure_hits=tm_scores(rows))
    assert_each_finds_itself(db, records)


@pytest.mark.parametrize(("before", "after"), [(130, 0), (400, 90)])
def test_a_sequence_may_be_longer_than_its_coordinates(tmp_path, before, after):
    proteins = make_families(2, 4, seed=5)
    query = {"q": proteins.pop("f0_m3").sequence}
    trimmed = sequences(proteins)
    whole = random_sequence(RNG, before) + trimmed["f0_m0"] + random_sequence(RNG, after)
    control, db = (
        cm.Database.build(tmp_path / name, sequences=records, structures=proteins)
        for name, records in (("control", trimmed), ("db", trimmed | {"f0_m0": whole}))
    )
    assert len(db.index.networks.domains) == len(db)
    expected, found = (hits_only(d.search(query, max_evalue=1))["target"] for d in (control, db))
    assert sorted(found.to_pylist()) == sorted(expected.to_pylist()) == ["f0_m0", "f0_m1", "f0_m2"]
    [models] = db.model(query)
    assert sorted(ranked.model.template for ranked in models.models) == ["f0_m0", "f0_m1", "f0_m2"]


def test_tables_that_count_residues_differently_do_not_cut_a_protein(tmp_path):
    def ranged(hits, own):
        return replace(hits, ranges=np.tile(np.int32([*own, 1, 100]), (len(hits), 1)))

    db = cm.Database.build(
        tmp_path / "db",
        sequence_hits=ranged(evalues([("a", other, 1e-20) for other in "bcd"]), (131, 230)),
        structure_hits=ranged(tm_scores([("a", other, 0.8) for other in "bcd"]), (1, 100)),
    )
    assert len(db.index.networks.domains) == len(db)


def test_descriptions_and_confidence_are_stored_and_outlast_an_add(tmp_path):
    plddt = RNG.uniform(75, 99, len(CHAINS[0])).astype(np.float32)
    chains = {"a": Chain(CHAINS[0].sequence, CHAINS[0].xyz, plddt), "c": CHAINS[1]}
    headers = {'a =Hämoglobin, "alpha"': CHAINS[0].sequence, "c": CHAINS[1].sequence}
    path = tmp_path / "db"
    cm.Database.build(path, sequences=write_fasta(tmp_path / "a.fa", headers), structures=chains)
    cm.Database.open(path).add(structures={"b": CHAINS[2]})
    with cm.Database.open(path) as db:
        record = db._contents.record
    assert record.descriptions == ['=Hämoglobin, "alpha"', "", ""]
    np.testing.assert_array_equal(record.given.chains[0].plddt, plddt)
    assert [chain.plddt for chain in record.given.chains[1:]] == [None, None]
