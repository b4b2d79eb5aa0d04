"""The HTML page, in Chromium. With GPU_CMSEARCH_SCREENSHOTS set, that folder gets pictures."""

import os
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from selenium.webdriver.common.by import By
from selenium.webdriver.support.ui import WebDriverWait

import gpu_cmsearch as cm
from tests.support.browser import chromium
from tests.support.proteins import inserted, make_families, random_sequence, write_fasta
from tests.support.regions import build

HOSTILE = [
    "</script><script>document.title='broken'</script>",
    "<img/src=x/onerror=document.title='broken'>",
    "\"'><svg/onload=document.title='broken'>",
    "<!--<script>",
    "{{7*7}}&amp;__proto__",
    "javascript:α\\u0041" + "W" * 300,
]


@pytest.fixture(scope="module")
def browser():
    if (started := chromium()) is None and not os.environ.get("GPU_CMSEARCH_ALL_CHECKS"):
        pytest.skip("chromium and chromedriver are not installed")
    with started:
        yield started


@pytest.fixture
def show(browser, tmp_path, request):
    """Open a page. Afterwards, check that nothing failed, was refused or was fetched."""

    def run(text):
        (path := tmp_path / "page.html").write_text(text, "utf-8")
        browser.get(path.as_uri())

    yield run
    assert browser.get_log("browser") == []
    assert browser.execute_script("return performance.getEntriesByType('resource')") == []
    if folder := os.environ.get("GPU_CMSEARCH_SCREENSHOTS"):
        browser.save_screenshot(Path(folder, f"{request.node.name}.png"))


@pytest.fixture(scope="module")
def proteins():
    """In the family f0, the member m3 is like the others by its shape alone."""
    made = make_families(6, 4, lengths=(90, 130))
    text = random_sequence(np.random.default_rng(11), len(made["f0_m3"]))
    return made | {"f0_m3": replace(made["f0_m3"], sequence=text)}


@pytest.fixture(scope="module")
def db(proteins, tmp_path_factory):
    with build(tmp_path_factory.mktemp("page") / "db.h5", proteins, profiles=False) as built:
        yield built


def every(browser, selector):
    return WebDriverWait(browser, 10).until(lambda b: b.find_elements(By.CSS_SELECTOR, selector))


def texts(browser, selector):
    return [element.get_attribute("textContent") for element in every(browser, selector)]


def names(browser):
    return texts(browser, "#rows > tr.row > td > button")


def test_a_query_is_drawn_with_its_domains_hits_alignments_and_paths(browser, show, db, proteins):
    a, b, c = (proteins[f"f{n}_m0"] for n in range(3))
    text = a.sequence + inserted(np.random.default_rng(11), b, c, 50).sequence
    show(db.search({"q": text}, format="html", max_evalue=1))
    domains = db.search({"q": text}, format="domains").to_pylist()
    assert texts(browser, ".chain .domain") == [row["name"] for row in domains]
    chain = every(browser, ".chain")[0].rect
    for box, row in zip(every(browser, ".chain .domain"), domains, strict=True):
        start = (box.rect["x"] - chain["x"]) / chain["width"] * len(text)
        assert start == pytest.approx(row["query_start"] - 1, abs=1)
    assert [title.split()[0] for title in texts(browser, "summary")] == ["a.1.1", "a.2.1", "a.3.1"]

    WebDriverWait(browser, 10).until(lambda _: len(every(browser, "details table")) == 3)
    for row in every(browser, "details tr.row"):
        row.click()
    shown = " ".join(texts(browser, "pre")).split()
    lines = db.search({"q": text}, format="alignments", max_evalue=1).splitlines()
    blocks = (lines[n : n + 3] for n, line in enumerate(lines) if line.startswith("    query"))
    assert shown == " ".join(line for block in blocks for line in block).split()
    [path] = (line for line in texts(browser, ".path") if line.endswith("f0_m3"))
    assert path.startswith("Reached by q— direct hit →f0_m")
    assert "similar structure" in path


def test_queries_are_searched_sorted_and_paged(browser, show, db, proteins, tmp_path):
    parts = [proteins[f"f{n}_m0"].sequence for n in range(6)]
    records = {f"q{n} gene{n % 50}x": parts[n % 5] + "G" * n for n in range(150)}
    records |= {"both": parts[5] + parts[0], "nothing": "W" * 20}
    show(db.search(write_fasta(tmp_path / "q.fasta", records), format="html"))
    assert names(browser) == [f"q{n}" for n in range(100)]
    browser.find_element(By.ID, "next").click()
    assert names(browser)[-3:] == ["q149", "both", "nothing"]
    for column, lowest, highest in (("domains", "nothing", "both"), ("query", "both", "q149")):
        for first in (lowest, highest):
            browser.find_element(By.CSS_SELECTOR, f"[data-sort={column}]").click()
            assert names(browser)[0] == first
    box = browser.find_element(By.ID, "search")
    for words, expected in (("GENE7x", ["q107", "q57", "q7"]), ("name a.6.1", ["both"])):
        box.clear()
        box.send_keys(words)
        assert names(browser) == expected


def test_users_text_stays_text(browser, show, proteins, tmp_path):
    chains = [chain for name, chain in proteins.items() if name.startswith(("f0", "f1"))]
    known = dict(zip(HOSTILE, chains[1:], strict=False))
    records = {f"{name} {' '.join(HOSTILE)}": chain.sequence for name, chain in known.items()}
    fasta = write_fasta(tmp_path / "both.fasta", records)
    lines = [f"0\tsf\ta.1.1\t-\t{HOSTILE[0]}"]
    lines += (f"1\tpx\ta.1.1.1\t{name}\tA:" for name in HOSTILE[:2])
    (labels := tmp_path / "dir.des.scope.txt").write_text("\n".join(lines) + "\n")
    pairs = cm.Hits.from_rows("tmscore", [(a, b, 0.8) for a in known for b in known])
    path = tmp_path / "<img src=x onerror=alert(1)>"
    with cm.Database.build(path, sequences=fasta, structure_hits=pairs, labels=labels) as db:
        show(db.search(fasta, format="html", max_evalue=np.inf))
    assert names(browser) == HOSTILE
    assert texts(browser, ".chain .domain")[0] == HOSTILE[0]
    for row in every(browser, "#rows > tr.row"):
        row.click()
    WebDriverWait(browser, 10).until(lambda _: len(every(browser, "tr.inside h2")) >= 6)
    browser.execute_script("for (const d of document.querySelectorAll('details')) d.open = true")
    WebDriverWait(browser, 10).until(lambda _: len(every(browser, "details tr.row")) >= 36)
    browser.execute_script("for (const r of document.querySelectorAll('details .row')) r.click()")
    assert set(texts(browser, "details td > button")) == set(HOSTILE)
    assert " ".join(HOSTILE) in texts(browser, "details td .note")
    assert every(browser, ".path")
    assert browser.title == f"Domains found in {path.name}"
    assert not browser.find_elements(By.CSS_SELECTOR, "img, svg, a")
    assert browser.execute_script("return document.body.scrollWidth <= innerWidth")


def test_a_table_of_hits_has_a_page_without_alignments(browser, show, db):
    table = cm.Hits.from_rows("evalue", [("q", "f1_m1", 1e-9)])
    show(db.search(replace(table, ranges=np.int32([[5, 90, 1, 88]])), format="html"))
    every(browser, "details tr.row")[0].click()
    assert texts(browser, "details p.note") == [
        "No alignment: a sequence is unknown, or nothing aligns."
    ]
