import csv
import re
from collections import Counter

import pytest
from hypothesis import given, strategies as st

from rca_pipeline.report.exports import as_latex, as_text
from rca_pipeline.report.report_stage import front_page
from rca_pipeline.report.sheets import Cell, Field, Sheet

SHEETS = """() => [...document.querySelectorAll("details.sheet:has(.exports)")].map(sheet => {
    sheet.querySelectorAll("th .ticks").forEach(ticks => ticks.remove());
    return {
        links: Object.fromEntries(
            [...sheet.querySelectorAll(".exports a")].map(a => [a.text, a.getAttribute("href")])),
        notes: [...sheet.querySelectorAll(".footnote")].map(note => note.textContent),
        rows: [...sheet.querySelectorAll("tr")].map(
            row => [...row.cells].map(cell => cell.textContent)),
    };
})"""
COMMANDS = {
    r"\parbox\[.\]\{\d+pt\}|\ragged(right|left)|\strut|\allowbreak": "",
    r"\$-\$": "\N{MINUS SIGN}",
    "--": "\N{EN DASH}",
    r"\cdot": "·",
    r"\kappa": "κ",
    r"\infty": "\N{INFINITY}",
    r"\textless": "<",
}


def words(text):
    """Brackets and commas only stand for the page's line breaks; the apostrophe guards a CSV."""
    return re.sub(r"[(),]", " ", re.sub(r"(?<=\d),(?=\d)", "", text.removeprefix("'"))).split()


def figures(cells):
    """The words of a row, with each number as a spreadsheet has it."""
    plain = (word.replace("\N{MINUS SIGN}", "-").lstrip("+") for cell in cells for word in cell)
    return Counter(word for word in plain if word not in ("to", "\N{EN DASH}"))


def untexed(text):
    for pattern, plain in COMMANDS.items():
        text = re.sub(re.sub(r"\\(?=[a-z]{2})", r"\\\\", pattern), plain, text)
    return re.sub(r"[\\{}$]", "", text)


def latex_tables(caption, headings, rows, sides, notes):
    fields = [
        Field(heading, lambda row, at=at: Cell(row[at]), kind="text" if side == "l" else "number")
        for at, (heading, side) in enumerate(zip(headings, sides, strict=True))
    ]
    return as_text(as_latex(Sheet("", "", "", fields, rows, notes=[notes]), caption))


def latex_rows(text):
    """Heading first, with the parts of a long table joined again."""
    rows = [line[:-3].split(" & ") for line in text.splitlines() if line.endswith(r" \\")]
    return [rows[0], *(row for row in rows if row != rows[0])]


@pytest.mark.slow
def test_every_export_is_its_table_on_the_page(study, contest, benchmark_study, page):
    seen = set()
    for one in (study, contest, benchmark_study):
        folder = front_page(one).parent
        page.goto(front_page(one).as_uri())
        for sheet in page.evaluate(SHEETS):
            name, shown = sheet["links"]["CSV"], [list(map(words, row)) for row in sheet["rows"]]
            with (folder / name).open(encoding="utf-8", newline="") as file:
                for saved, cells in zip(list(csv.reader(file))[1:], shown[1:], strict=True):
                    assert figures(cells) <= figures(map(words, saved)), name

            latex = (folder / sheet["links"]["LaTeX"]).read_text("utf-8")
            heading, *body = ([words(untexed(cell)) for cell in row] for row in latex_rows(latex))
            assert body == shown[1:], name
            for written, whole in zip(heading, shown[0], strict=True):
                # A failure's name moves from its heading to the key beneath.
                assert written == whole or f"{written[0]}: {' '.join(whole[1:])}" in latex, name
            assert all(note in untexed(latex) for note in sheet["notes"]), name
            assert (folder / sheet["links"]["Raw rows"]).read_text("utf-8").count("\n") > 1
            seen.add(name.split(".")[-3])
    assert seen >= {"leaderboard", "models", "costs", "failures-1", "openrca-level", "incidents"}


def test_the_latex_leaderboard_keeps_the_guesses_and_the_warnings(study):
    latex = untexed((front_page(study).parent / "tables/shop.leaderboard.tex").read_text("utf-8"))
    for part in ("chance 25%, constant guess 25%", "The data is simulated", "the same answer"):
        assert part in latex


def test_a_wide_and_long_table_is_split_and_loses_no_cell():
    rows = [[f"row{row}", *(f"{row}x{column}y" for column in range(40))] for row in range(150)]
    latex = latex_tables("Caption", ["name", *"h" * 40], rows, "l" + "r" * 40, "Note.")
    parts = latex.split(r"\end{table*}")[:-1]
    assert sorted(re.findall(r"\d+x\d+y", latex)) == sorted(c for row in rows for c in row[1:])
    for part in parts:
        lines = latex_rows(part)
        assert len(lines) <= 62 and len(lines[0]) <= 16 and "Note." in part
        assert all(line[0].startswith("row") for line in lines[1:])


@given(st.text())
def test_any_text_stays_one_cell_of_letters_that_latex_has(text):
    latex = latex_tables("", ["a", "b"], [[text, "end"]], "lr", "")
    (row,) = (line for line in latex.splitlines() if line.endswith(r"end \\"))
    plain = re.sub(r"\\[#$%&_{}]|\$[^$]+\$", "", row)
    assert (plain.count("&"), plain.count("{") - plain.count("}")) == (1, 0)
    assert not set("#%$_^~") & set(plain)
    assert all(ord(letter) < 256 or letter in "€—…\u2018\u2019\u201c\u201d" for letter in row)
