"""The manual's examples run and print what it shows, and its links and options exist.

A page's blocks run in order, in one folder of small files. A block that begins with `# Needs` is
not run. A `text` block is the output of the block before it, and a `fasta` block is the queries.
"""

import ast
import gzip
import inspect
import ipaddress
import os
import re
import shlex
import signal
import socket
import subprocess
import sys
import tarfile
import time
from contextlib import ExitStack, suppress
from pathlib import Path

import numpy as np
import psutil
import pytest
import typer.main

import gpu_cmsearch as cm
from gpu_cmsearch.cli.app import make_app
from gpu_cmsearch.cli.console import show_notes
from gpu_cmsearch.io.fasta import read_fasta
from tests.support import downloads, proteins
from tests.support.databases import World
from tests.support.families import a3m_text, diverged, write_families
from tests.support.score_matrices import make_database, submatrix, table_lines, write_hdf5

ROOT = Path(__file__).parent.parent
README = ROOT / "README.md"
WALKTHROUGH, REFERENCE = ROOT / "docs/walkthrough.md", ROOT / "docs/reference.md"
PAGES = [README, *sorted(ROOT.glob("docs/*.md"))]
PROGRAM = typer.main.get_command(make_app())
SHELL_TOOLS = {"cut", "grep"}  # Any other program's block must say that it needs it.
ARCHIVE, LABELS = "pdbstyle-sel-gs-bib-40-2.08.tgz", "dir.cla.scope.2.08-stable.txt"

each_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)


def blocks(page):
    """Return the language and text of each fenced block."""
    return re.findall(r"^```(\w*)\n(.*?)^```", page.read_text("utf-8"), re.S | re.M)


def commands(code):
    """Return the line and the words of each command in a shell block."""
    lines = code.replace("\\\n", "").splitlines()
    return [(line, words) for line in lines if (words := shlex.split(line, comments=True))]


def runs(language, code):
    return language in ("sh", "python") and not code.startswith("# Needs ")


def is_cluster(language, code):
    return language == "sh" and "dask scheduler" in code


def run_shell(code):
    for line, (name, *arguments) in commands(code):
        if name == "gpu-cmsearch":  # In this process, so that the kernels load once.
            with show_notes():
                assert not PROGRAM.main(arguments, name, standalone_mode=False), line
        else:
            assert name in SHELL_TOOLS, line
            subprocess.run(["bash", "-o", "pipefail", "-c", line], check=True)


def same_word(shown, printed):
    """Compare two words, and numbers to within what another processor's rounding may change."""
    if shown == printed:
        return True
    try:
        numbers = [float(word.rstrip(".%")) for word in (shown, printed)]
    except ValueError:
        return False
    return not shown.isdigit() and numbers[0] == pytest.approx(numbers[1], rel=0.05, abs=0)


def matches(shown, printed):
    """Tell whether two lists of lines agree, spacing aside. `...` stands for any lines."""
    if not shown:
        return not printed
    if shown[0] == "...":
        return any(matches(shown[1:], printed[skip:]) for skip in range(len(printed) + 1))
    if not printed:
        return False
    ours, theirs = shown[0].split(), printed[0].split()
    same = len(ours) == len(theirs) and all(map(same_word, ours, theirs))
    return same and matches(shown[1:], printed[1:])


@pytest.fixture
def follow(tmp_path, monkeypatch, capfd):
    """Do in `tmp_path` what a page says, and return the names that its last Python block left."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("gpu_cmsearch.runtime.cuda.has_driver", lambda: False)

    def run(page, *, compare=True):
        names, printed = {}, ""
        for language, code in blocks(page):
            if language == "fasta":
                Path("queries.fasta").write_text(code)
            elif language == "text":
                assert not compare or matches(code.splitlines(), printed.splitlines()), printed
            elif runs(language, code) and not is_cluster(language, code):
                capfd.readouterr()
                if language == "sh":
                    run_shell(code)
                else:
                    exec(code, names := {})
                captured = capfd.readouterr()
                # Progress depends on the machine's speed.
                printed = re.sub(r"(?m)^.*: [\d,]+ of [\d,]+\n", "", captured.err) + captured.out
        return names

    return run


def write_proteins(folder):
    """Write the structures, sequences and labels that the README and the reference name."""
    chains = proteins.make_families(4, 5, lengths=(50, 60))
    codes = {name: f"a.{int(name[1]) + 1}.1.1" for name in chains}
    query, new = chains.pop("f0_m0"), {name: chains.pop(name) for name in ("f1_m0", "f1_m1")}
    chains["d1mbaa_"], codes["d1mbaa_"] = chains.pop("f0_m1"), codes["f0_m1"]
    for name, held in {"pdb": chains, "new": new, "natives": {"my_protein": query}}.items():
        proteins.write_pdbs(folder / name, held)
    proteins.write_fasta(folder / "db.fasta", proteins.sequences(chains))
    proteins.write_fasta(folder / "queries.fasta", {"my_protein": query.sequence})
    (folder / "scop.tsv").write_text("".join(f"{name}\t{codes[name]}\n" for name in chains))


def write_download(folder, structures):
    """Pack the text of structure files, by domain, as ASTRAL does."""
    with tarfile.open(folder / ARCHIVE, "w:gz") as archive:
        for name, text in structures.items():
            file = proteins.write_text(folder / "packed" / name, text)
            archive.add(file, f"pdbstyle-2.08/{name[2:4]}/{name}.ent")


def test_the_readme(follow, tmp_path):
    write_proteins(tmp_path)
    follow(README)
    assert "my_protein\td1mbaa_" in Path("hits.tsv").read_text()


def test_the_walkthrough_on_generated_files(follow, tmp_path):
    [fasta] = (code for language, code in blocks(WALKTHROUGH) if language == "fasta")
    rng, query = np.random.default_rng(0), "".join(fasta.splitlines()[1:])
    ancestor = proteins.Chain(query, proteins.random_trace(rng, len(query)))
    chains = {name: proteins.relative(rng, ancestor) for name in ("d1mbaa_", "d1naza_")}
    codes = dict.fromkeys(chains, "a.1.1.2")
    for name, chain in proteins.make_families(3, 3, lengths=(50, 60)).items():
        domain = f"d9{name[1]}{name[-1]}aa_"
        chains[domain], codes[domain] = chain, f"b.{int(name[1]) + 1}.1.1"
    write_download(tmp_path, {name: proteins.pdb_text(chain) for name, chain in chains.items()})
    rows = (f"{name}\t{name[1:5]}\tA:\t{code}\t1\tcl=1\n" for name, code in codes.items())
    (tmp_path / LABELS).write_text("# dir.cla.scope.txt\n" + "".join(rows))
    follow(WALKTHROUGH, compare=False)
    assert list(Path("models/hmp").glob("01_*/model.pdb"))


def test_the_walkthrough_prints_what_it_shows(follow, tmp_path, shared):
    files = (shared / "formats/structures").glob("*.pdb.gz")
    write_download(
        tmp_path,
        {f.name.removesuffix(".pdb.gz"): gzip.decompress(f.read_bytes()).decode() for f in files},
    )
    labels = shared / "formats/downloads/labels/dir.cla.scope.txt"
    (tmp_path / LABELS).write_bytes(labels.read_bytes())
    follow(WALKTHROUGH)


def test_each_download_builds_as_it_comes(follow, tmp_path):
    published = downloads.write_all(tmp_path)
    follow(ROOT / "docs/databases.md")
    assert {path.stem for path in tmp_path.glob("*.h5")} == published.keys()
    for name, source in published.items():
        with cm.Database.open(f"{name}.h5") as db:
            record = db._contents.record
            found = db.search(source.sequences, top=1)
        assert found["target"].to_pylist() == list(source.sequences), name
        assert record.given.ids == sorted(source.sequences)
        assert all(record.given.chains), name
        assert {chain.plddt is not None for chain in record.given.chains} == {source.predicted}
        assert len(set(record.given.labels) - {""}) == 2 * bool(source.group), name
        assert all(record.given.labels) == bool(source.group)
        assert source.group in ["", *record.group_names.values()]


def test_the_reference(follow, tmp_path):
    write_proteins(tmp_path)
    World(150, 120).write(tmp_path)
    matrix, codes = make_database(folds=20)
    new = np.arange(0, len(codes), 7)
    old = np.setdiff1d(np.arange(len(codes)), new)
    write_hdf5(tmp_path / "scores.h5", submatrix(matrix, old, old))
    (tmp_path / "new_scores.tsv").write_text(
        "".join(f"{line}\n" for line in table_lines(submatrix(matrix, new, old)))
    )
    (tmp_path / "codes.tsv").write_text("".join(f"{n}\t{code}\n" for n, code in codes.items()))
    write_families(tmp_path / "alignments", tmp_path / "families.tsv")
    rng, [query] = np.random.default_rng(1), read_fasta(tmp_path / "queries.fasta").values()
    (tmp_path / "family.a3m").write_text(a3m_text("my_protein", diverged(rng, query, 10)))
    names = follow(REFERENCE)
    assert names["roc50"] > 0.8
    assert len(names["hits"].searched) == len(new)


def check_binding(words):
    """A Dask server's own address and its dashboard's are both the loopback address."""
    assert words[words.index("--host") + 1] == "127.0.0.1"
    assert words[words.index("--dashboard-address") + 1].startswith("127.0.0.1:")


def listening(process):
    """Return the addresses on which a process and its children listen."""
    family = [psutil.Process(process.pid), *psutil.Process(process.pid).children(recursive=True)]
    sockets = (found for member in family for found in member.net_connections())
    return [found.laddr for found in sockets if found.status == psutil.CONN_LISTEN]


def start(stack, words, port=None):
    """Start a Dask server that ends with `stack`, and wait until it listens on `port`."""
    check_binding(words)
    process = subprocess.Popen(
        [sys.executable, "-m", *words],
        env={**os.environ, "PYTHONPATH": str(ROOT), "DASK_TEMPORARY_DIRECTORY": os.getcwd()},
        start_new_session=True,
    )

    @stack.callback
    def stop():
        with suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)
        process.wait()

    deadline = time.monotonic() + 60
    while port and port not in (address.port for address in listening(process)):
        assert process.poll() is None
        assert time.monotonic() < deadline
        time.sleep(0.1)
    return process


def test_the_cluster_recipe_works_and_listens_on_loopback_only(tmp_path, monkeypatch):
    distributed = pytest.importorskip("distributed")
    monkeypatch.chdir(tmp_path)
    write_proteins(tmp_path)
    run_shell("gpu-cmsearch build db.h5 --structures pdb")
    run_shell("gpu-cmsearch search db.h5 queries.fasta -o local.tsv")
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    [code] = (block[1] for block in blocks(REFERENCE) if is_cluster(*block) and runs(*block))
    code = code.replace("8786", str(port)).replace("8787", "0").replace(" &\n", "\n")
    (_, scheduler), (_, worker), (search, _) = commands(code)
    with ExitStack() as stack:
        servers = start(stack, scheduler, port), start(stack, worker)
        with distributed.Client(f"tcp://127.0.0.1:{port}", set_as_default=False) as client:
            client.wait_for_workers(1, timeout=60)  # A search would wait for ever.
        run_shell(search)
        for server in servers:
            addresses = {ipaddress.ip_address(address.ip) for address in listening(server)}
            assert addresses == {ipaddress.ip_address("127.0.0.1")}
    assert Path("hits.tsv").read_text() == Path("local.tsv").read_text()


@each_page
def test_options_and_keywords_exist(page):
    for language, code in blocks(page):
        for _, words in commands(code) if language == "sh" else ():
            if words[0] == "dask":
                check_binding(words)
            elif words[0] == "gpu-cmsearch":
                parameters = PROGRAM.commands[words[1]].params
                known = {name for p in parameters for name in (*p.opts, *p.secondary_opts)}
                assert known.issuperset(word for word in words if re.match("--?[a-z]", word))
        for node in ast.walk(ast.parse(code)) if language == "python" else ():
            if isinstance(node, ast.Call) and ast.unparse(node.func).startswith("db."):
                signature = inspect.signature(getattr(cm.Database, node.func.attr))
                signature.bind("self", *node.args, **{k.arg: k.value for k in node.keywords})


@each_page
def test_links_and_anchors_exist(page):
    def prose(file):
        return re.sub(r"(?s)```.*?```", "", file.read_text("utf-8"))

    for file, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", prose(page)):
        target = page.parent / file if file else page
        assert target.exists()
        if anchor:
            headings = re.findall(r"^#+ (.*)", prose(target).lower(), re.M)
            assert anchor in [re.sub(r"[^\w -]", "", h).replace(" ", "-") for h in headings]


def test_every_figure_is_shown():
    text = "".join(page.read_text("utf-8") for page in PAGES)
    assert [f.name for f in ROOT.glob("docs/figures/*") if f"figures/{f.name}" not in text] == []


def test_shown_output_is_compared_strictly():
    assert matches(["...", "a  0.031", "..."], ["x", "a\t0.0311"])
    for printed in (["a 0.04"], ["b 0.031"], ["a"], ["a 0.031", "more"], []):
        assert not matches(["a 0.031"], printed)
    assert not matches(["100 proteins"], ["101 proteins"])
