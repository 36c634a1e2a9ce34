"""report.html and its figures, notebooks and data frames."""

import html
import json
import os
import re
import shutil
import subprocess
from html.parser import HTMLParser
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pytest

import jaxbeb
from jaxbeb.output.page import page
from tests.helpers import command, estimates, fasta, table, twin_tree
from tests.reference import twin

SCRIPT, FORMULA = "<script>x</script>", "=1+1"


class Page(HTMLParser):
    def __init__(self, text):
        super().__init__()
        self.tags, self.links, self.text = [], [], ""
        self.feed(text)

    def handle_starttag(self, tag, attributes):
        self.tags.append(tag)
        self.links += [value for name, value in attributes if name in ("href", "src")]

    def handle_data(self, data):
        self.text += data


@pytest.fixture(scope="module")
def folder(selected_gene, tmp_path_factory):
    """A full analysis of a gene whose names are markup and a formula."""
    tree, sequences, *_ = selected_gene
    home, names = tmp_path_factory.mktemp("report"), {"t1": SCRIPT, "t2": FORMULA}
    (home / "<b>.fa").write_text(fasta({names.get(name, name): row for name, row in sequences.items()}))
    (home / "gene.nwk").write_text(re.sub(r"t[12]\b", lambda name: f"'{names[name[0]]}'", tree.newick()) + ";")
    (home / "map.csv").write_text("column,<i>\n" + "".join(f"{n},{SCRIPT}\n" for n in range(1, 121)))
    options = {"models": "M0,M1a,M2a,M3,A-null,A,C,free-ratio", "grid_size": 4, "se": "none", "foreground": FORMULA}
    jaxbeb.fit(
        home / "<b>.fa", home / "gene.nwk", reference=SCRIPT, site_map=home / "map.csv", out=home / "out", **options
    )
    return home / "out"


def test_the_page_opens_with_the_verdict_and_needs_nothing_else(folder):
    parsed, results = Page((folder / "report.html").read_text()), jaxbeb.load_results(folder)
    order = (
        "There is evidence of positive selection across the whole tree",
        "Checks",
        "Tests",
        "Estimates",
        "Along the gene",
    )
    assert re.search(
        ".*".join([*order, "Posteriors on the grid", "Tree", "Methods", "Yang Z, Wong"]), parsed.text, re.S
    )
    named = re.search(r"under both M2a and its wider model: (.*) \(numbered in", parsed.text)[1]
    (verdict,) = (one for one in results.verdicts if one.question == "sites")
    assert verdict.sites and re.findall(r"\d+", named) == list(map(str, verdict.sites))
    files = [link for link in parsed.links if not link.startswith(("#", "data:"))]
    assert sorted(folder / link for link in files) == sorted((folder / "report-figures").iterdir())
    assert all((folder / link).read_bytes().startswith(b"%PDF" if link.endswith("pdf") else b"<svg") for link in files)


def test_names_stay_text_in_the_page_the_figures_and_the_tables(folder):
    parsed = Page((folder / "report.html").read_text())
    assert parsed.tags.count("script") == 1 and "i" not in parsed.tags
    assert f"the residue of {SCRIPT}" in parsed.text and "<b>.fa" in parsed.text
    labels = {element.text for element in ElementTree.parse(folder / "report-figures/tree.svg").iter()}
    assert {SCRIPT, FORMULA, "Foreground (#1)"} <= labels
    assert {SCRIPT, "'" + FORMULA} <= {row["tips"] for row in table(folder / "branches.tsv")}


def test_each_sites_share_is_the_twins_and_its_codons_are_the_alignments(selected_gene, selected_fit):
    sequences, by_site = selected_gene[1], {}
    for name in ("M1a", "M2a"):
        fit = selected_fit.fits[name]
        values, pi = estimates(fit), twin.f3x4(sequences)
        joint = twin.joint_by_class(
            twin_tree(fit.tree), sequences, values["kappa"], pi, twin.site_classes(name, **values)
        )
        by_site[name] = np.logaddexp.reduce(joint)
    parts = by_site["M2a"] - by_site["M1a"]
    site = int(parts.argmax())
    row = Page(re.search(rf'<tr><td data-key="{site + 1}">.*', page(selected_fit)[0])[0]).text
    assert f"{parts[site] / parts.sum():.1%}" in row
    column = [twin.split(sequence)[site] for sequence in sequences.values()]
    assert set(re.findall(r"([ACGT]{3})\xa0.\xa0(\d+)", row)) == {(codon, str(column.count(codon))) for codon in column}


def test_one_misaligned_gappy_column_is_named_in_the_references_numbering(tmp_path):
    tree = "(" + ",".join(f"s{index}:0.06" for index in range(20)) + ");"
    rows = jaxbeb.simulate(tree=tree, classes="1:0.1", codons=100).genes[0].sequences
    rows["s3"] = "---" * 7 + rows["s3"][21:]
    noise = ["TGG", "AAA", "CCC", "GAT", "TTC", "ATG", "CAG", "GGA", "TAC"] + ["---"] * 11
    (tmp_path / "gene.fa").write_text(
        fasta({n: row + cell for (n, row), cell in zip(rows.items(), noise, strict=True)}) + tree
    )
    results = jaxbeb.fit(tmp_path / "gene.fa", models="M1a,M2a", se="none", grid_size=4, reference="s3", checks="none")
    assert results.tests[0].p_value < 0.05
    for text in (Page(page(results)[0]).text.partition("Estimates")[0], " ".join(jaxbeb.summary(results).split())):
        assert "above 0.95: 94D (numbered in s3)." in text and "gaps in most sequences: 94." in text
        assert "it is unchecked" in text and "There is evidence" not in text and "Supported" not in text


def test_a_gene_without_selection_gets_no_such_verdict(tmp_path):
    jaxbeb.simulate(tips=6, tree_length=2, classes="1:0.2", codons=80, out=tmp_path)
    results = jaxbeb.fit(tmp_path / "simulated.fasta", models="M1a,M2a", se="none", grid_size=3)
    assert re.search(
        "no evidence of positive selection in this gene.*NOT SUPPORTED.*neighbour-joining", page(results)[0], re.S
    )


def test_the_report_is_redrawn_from_the_results_alone(folder, tmp_path):
    shutil.copy(folder / "results.json", tmp_path)
    assert command("report", tmp_path).exit_code == 0
    for name in ("report.html", "report-figures/grid-A.pdf"):
        assert (tmp_path / name).read_bytes() == (folder / name).read_bytes()
    for damaged in ("{", (folder / "results.json").read_text().replace('"M1a":', '"other":')):
        (tmp_path / "results.json").write_text(damaged)
        assert (command("report", tmp_path).exit_code, (tmp_path / "report.html").exists()) == (2, True)


def test_every_branch_in_turn_has_a_verdict(selected_gene):
    results = jaxbeb.fit(*selected_gene[2:], models="M0,branch", each_branch=True, se="none")
    assert re.search(r"a difference in omega on \w+ of the 11 branches.*No test of positive", page(results)[0], re.S)


def test_results_show_in_a_notebook_and_convert_to_frames(selected_fit):
    frame = selected_fit.to_frame("sites")
    np.testing.assert_array_equal(frame["M8_BEB_p_positive"], selected_fit.fits["M8"].beb.p_positive)
    assert selected_fit.to_frame("models").set_index("model")["lnL"]["M0"] == selected_fit.fits["M0"].lnL
    assert Page(selected_fit._repr_html_()).tags == ["iframe"]
    assert "There is evidence" in selected_fit._repr_html_() and "Likelihood-ratio tests" in repr(selected_fit)
    with pytest.raises(jaxbeb.InputError, match="Choose from models"):
        selected_fit.to_frame("site")


DRIVER = """<script>
const table = document.getElementById("site-table"), seen = {scripts: document.scripts.length};
const column = [...table.tHead.rows[0].cells].findIndex((cell) => cell.textContent.startsWith("M2a BEB"));
const shown = () => [...table.tBodies[0].rows].filter((row) => row.offsetHeight);
const values = () => shown().map((row) => parseFloat(row.cells[column].textContent));
seen.notable = shown().length;
document.getElementById("every-site").click();
for (const order of ["falling", "rising"]) {
  table.tHead.rows[0].cells[column].click();
  seen[order] = values();
}
seen.label = shown()[0].cells[2].textContent;
seen.overflows = document.documentElement.scrollWidth > innerWidth;
document.body.textContent = JSON.stringify(seen);
</script></body>"""


@pytest.mark.skipif(not shutil.which("chromium"), reason="needs the chromium browser on the PATH")
def test_the_site_table_sorts_and_filters_in_a_browser(folder, tmp_path):
    driven = tmp_path / "driven.html"
    driven.write_text((folder / "report.html").read_text().replace("</body>", DRIVER))
    flags = ["headless", "disable-gpu", "disable-quic", "no-first-run", "disable-background-networking", "dump-dom"]
    flags += ["disable-component-update", "disable-sync", f"user-data-dir={tmp_path / 'profile'}"]
    flags += ["no-sandbox"] * (hasattr(os, "geteuid") and os.geteuid() == 0)  # as root it does not start otherwise
    arguments = ["chromium", *(f"--{flag}" for flag in flags), Path(driven).as_uri()]
    done = subprocess.run(arguments, capture_output=True, text=True, timeout=120, check=True)
    seen = json.loads(html.unescape(re.search(r"<body>(.*})", done.stdout, re.S)[1]))
    expected = np.sort(jaxbeb.load_results(folder).fits["M2a"].beb.p_positive)
    np.testing.assert_allclose([seen["rising"], seen["falling"][::-1]], [expected, expected], atol=6e-4)
    assert (seen["scripts"], seen["label"], seen["overflows"]) == (2, SCRIPT, False)
    assert 0 < seen["notable"] < len(expected)
