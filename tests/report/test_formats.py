"""Each format, read back by a parser of its own, holds the document's text and nothing else."""

import re
import shutil
import subprocess
import warnings

import docx
import pytest
from lxml import html
from markdown_it import MarkdownIt
from report_cases import HOSTILE

from fitproof.display import notebook_figure
from fitproof.display.document import (
    Document,
    Equation,
    Facts,
    Grid,
    Heading,
    Paragraph,
    Picture,
    Section,
    Steps,
)
from fitproof.display.figures import new_figure, plain
from fitproof.report import write_report
from fitproof.report.fitting import TEXT_WIDTH, panels

TEXTS = [*HOSTILE[:-1], "1. - > # x", "- [x] y", "* <b>z</b>", "=== www.example.org"]
SPELLED_OUT = r"bell\x07\uffff"


def draw():
    figure, (panel,) = new_figure()
    panel.set(title=plain(HOSTILE[0]), xlabel="血糖", xticks=[], yticks=[])
    return figure


def document():
    blocks = [
        *(kind(text) for kind in (Heading, Paragraph) for text in [*TEXTS, HOSTILE[-1]]),
        Equation(TEXTS[:2]),
        Grid(TEXTS[:2], [[text, "-1.5"] for text in TEXTS], TEXTS[1], footer=1),
        Facts([(text, "2") for text in TEXTS]),
        Steps(TEXTS[2], TEXTS),
        Picture(draw, TEXTS[0]),
    ]
    return Document(TEXTS[0], [Section(TEXTS[1], blocks)])


def wide_and_long():
    rows = [
        [f"row{i}" + "x" * 60 * (i == 3), *(f"{i}.{j:04d}" for j in range(20))] for i in range(60)
    ]
    return Grid(["", *(f"column{j}" for j in range(20))], rows, "Wide")


def written(tmp_path, name, lang="en", build=document):
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "No installed font")
        write_report(build, tmp_path / name, lang)
    return tmp_path / name


def texts(page, path):
    return [each.text_content() for each in page.xpath(path)]


def test_html_keeps_text_as_text(tmp_path):
    page = html.fromstring(written(tmp_path, "r.html").read_bytes())
    assert texts(page, "//h3") == texts(page, "//section/p")[:9] == [*TEXTS, SPELLED_OUT]
    assert texts(page, "//tbody//th") == texts(page, "//dt") == texts(page, "//li") == TEXTS
    assert texts(page, "//caption") == [f"Table 1. {TEXTS[1]}"]
    assert texts(page, "//figcaption") == [f"Figure 1. {TEXTS[0]}"]
    assert page.xpath("//script | //b | //link | //*[@src]") == []


def test_html_needs_no_chinese_font_and_a_png_says_that_it_does(tmp_path, monkeypatch):
    monkeypatch.setattr(notebook_figure, "_chinese_font", list)
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        write_report(document, tmp_path / "r.html", "zh")
    page = html.fromstring((tmp_path / "r.html").read_bytes())
    assert sorted(texts(page, "//svg//text")) == [HOSTILE[0], "血糖"]
    with pytest.warns(UserWarning, match="Install Noto") as caught:
        write_report(document, tmp_path / "r.md", "zh")
    assert len(caught) == 1


def test_markdown_keeps_text_as_text(tmp_path):
    source = written(tmp_path, "my report (1).md").read_text("utf-8")
    page = html.fromstring(MarkdownIt().enable(["table", "strikethrough"]).render(source))
    assert texts(page, "h3") == texts(page, "p")[:9] == [*TEXTS, SPELLED_OUT]
    assert texts(page, "//td[1]") == texts(page, "ol/li") == TEXTS
    assert page.xpath("//script | //b | //a | //em | //code") == []
    (image,) = page.xpath("//img/@src")
    assert (tmp_path / image).read_bytes().startswith(b"\x89PNG")


def test_word_has_three_line_tables_and_chinese_fonts(tmp_path):
    file = docx.Document(written(tmp_path, "r.docx", "zh"))
    assert [p.text for p in file.paragraphs if p.style.name == "Heading 2"] == [*TEXTS, SPELLED_OUT]
    table = file.tables[0]
    assert [row.cells[0].text for row in table.rows[1:]] == TEXTS
    assert [rule.tag.split("}")[1] for rule in table._tbl.xpath(".//w:tblBorders/*")] == [
        "top",
        "bottom",
    ]
    assert len(table._tbl.xpath("w:tr[1]//w:tcBorders/w:bottom")) == 2
    assert file.styles["Normal"].element.xpath(".//w:rFonts/@w:eastAsia") == ["SimSun"]
    assert [field.split()[1] for field in file.element.xpath("//w:fldSimple/@w:instr")] == [
        "表",
        "图",
    ]
    assert len(file.inline_shapes) == 1


def test_a_wide_table_is_divided_and_loses_no_cell():
    grid = wide_and_long()
    parts = panels(grid)
    assert len(parts) > 1
    assert all(sum(part.widths) <= TEXT_WIDTH + 1e-9 for part in parts)
    for place, row in enumerate(grid.rows):
        assert [cell for part in parts for cell in part.grid.rows[place][1:]] == row[1:]
        assert {part.grid.rows[place][0] for part in parts} == {row[0]}


def test_latex_loads_ctex_only_for_chinese(tmp_path):
    plain_one = written(tmp_path, "a.tex", build=lambda: Document("χ² & co", []))
    assert "ctex" not in plain_one.read_text("utf-8")
    source = written(tmp_path, "b.tex").read_text("utf-8")
    assert "{ctex}" in source
    assert r"\input" not in source


def has_ctex():
    tools = all(map(shutil.which, ["xelatex", "kpsewhich", "pdftotext"]))
    return tools and subprocess.run(["kpsewhich", "ctex.sty"], capture_output=True).returncode == 0


@pytest.mark.skipif(not has_ctex(), reason="needs xelatex with ctex, and pdftotext")
def test_latex_compiles_with_every_character_on_the_page(tmp_path):
    more = [wide_and_long(), Grid(["a"], [["b"]], "Last"), Paragraph("ŷ β̂ vᵀ √ Σ ½ ∼ ≈ ℃")]
    whole = Document("T", [*document().sections, Section("More", more)])
    written(tmp_path, "r.tex", build=lambda: whole)
    run = {"cwd": tmp_path, "check": True, "capture_output": True, "timeout": 120}
    subprocess.run(["xelatex", "-interaction=nonstopmode", "-no-shell-escape", "r.tex"], **run)
    log = (tmp_path / "r.log").read_text("utf-8", "replace")
    assert re.findall(r"Missing character.*|Overfull.*", log) == []
    printed = "".join(subprocess.run(["pdftotext", "r.pdf", "-"], **run).stdout.decode().split())
    for text in [*TEXTS[:3], "血糖χ2≤", "Table3.Last", "59.0019"]:
        assert text.replace(" ", "") in printed


def test_figures_never_replace_other_files(tmp_path):
    first = written(tmp_path, "r.md").read_text("utf-8")
    before = {file: file.read_bytes() for file in (tmp_path / "r-figures").iterdir()}
    other = Document("T", [Section("S", [Picture(lambda: new_figure()[0], "Other")])])
    written(tmp_path, "r.md", build=lambda: other)
    assert {file: file.read_bytes() for file in before} == before
    assert written(tmp_path, "r.md").read_text("utf-8") == first
    assert len(list((tmp_path / "r-figures").iterdir())) == 2


def with_small_numbers():
    blocks = [
        Equation(["y = -1.5e-05 a_b^2", "+ 2 ‖x‖₁", "- 3 3e-07"], ["a_b^2", "3e-07"]),
        Paragraph("A gap of 2.0e-09 in run-1e-05.csv, at the dose 3e-07 or 4e-08."),
        Grid(["", "value"], [["4e-08", "(1.2e-05, 3.0e+10)"]], "Small"),
    ]
    return Document("T", [Section("S", blocks)])


def test_numbers_get_powers_of_ten_and_names_do_not(tmp_path):
    files = {
        kind: written(tmp_path, f"r.{kind}", build=with_small_numbers)
        for kind in ("md", "html", "tex", "docx")
    }
    markdown = files["md"].read_text("utf-8")
    assert "2.0×10⁻⁹ in run-1e-05.csv, at the dose 3e-07 or 4e-08." in markdown
    assert "| 4e-08 | (1.2×10⁻⁵, 3.0×10¹⁰) |" in markdown
    assert texts(html.fromstring(files["html"].read_bytes()), "//sup") == ["−5", "−9", "−5", "10"]
    assert r"10\textsuperscript{$-9$}" in files["tex"].read_text("utf-8")
    raised = docx.Document(files["docx"]).element.xpath("//w:r[w:rPr/w:vertAlign]/w:t/text()")
    assert raised == ["−9", "−5", "10"]


def test_word_sets_an_equation_as_mathematics_and_names_as_text(tmp_path):
    body = docx.Document(written(tmp_path, "r.docx", build=with_small_numbers)).element
    assert "".join(body.xpath("//m:oMath//m:t/text()")) == "y=−1.5×10−5 a_b^2+2 ‖x‖1−3 3e-07"
    assert body.xpath("//m:sSup//m:t/text()") == ["10", "−5"]
    assert body.xpath("//m:sub//m:t/text()") == ["1"]
    assert {"a_b^2", "3e-07"} <= set(body.xpath("//m:r[m:rPr/m:nor]/m:t/text()"))


def test_a_long_equation_is_set_in_lines(tmp_path):
    pieces = ["y = 1", *(f"+ {k} name{k}" for k in range(30))]
    whole = Document("T", [Section("S", [Equation(pieces)])])
    body = docx.Document(written(tmp_path, "r.docx", build=lambda: whole)).element
    assert len(body.xpath("//m:oMath")) > 3
    assert "".join(body.xpath("//m:t/text()")).replace(" ", "") == "".join(pieces).replace(" ", "")
