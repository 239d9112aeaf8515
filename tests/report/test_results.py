"""Every result has a report, from Python and from the command line."""

import re
import shutil
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from lxml import html
from report_cases import GLUCOSE, HOSTILE, RESULTS, hostile, measured

import fitproof as fp
from fitproof.cli import main
from fitproof.display.document import Grid, Paragraph, Picture
from fitproof.display.language import language
from fitproof.display.typeset import CHINESE, cleaned
from fitproof.models.results.sections import data_section


@pytest.mark.parametrize("name", RESULTS)
def test_a_chinese_report_is_chinese_throughout(name):
    result = RESULTS[name]()
    with language("zh"):
        document = result.document()
        blocks = [cleaned(block) for section in document.sections for block in section.blocks]
    assert "模型" in [section.title for section in document.sections]
    assert any(isinstance(block, Picture) for block in blocks)
    said = [b.caption for b in blocks if isinstance(b, Grid | Picture)]
    said += [b.text for b in blocks if isinstance(b, Paragraph)]
    assert [text for text in said if not CHINESE.search(text)] == []
    assert len(set(said)) == len(said)


def test_the_data_section_describes_the_rows_used():
    frame = pd.DataFrame({"x": 1e9 + np.array([1.5, 2, 4, 99]), "g": list("abac"), "unused": 0})
    section = data_section(fp.read_table(frame), ["x", "g"], np.arange(3), ["A note."])
    extent, note, rows, numbers, levels = section.blocks
    assert "uses 3 rows and 2 columns" in extent.text
    assert note.text == "A note."
    assert rows.rows[1] == ("1", "1000000002.0", "b")
    assert float(numbers.rows[0][3]) == pytest.approx(np.std([1.5, 2, 4], ddof=1), abs=1e-4)
    assert levels.rows == [["g", "2", "a (2), b (1)"]]


def test_hostile_headers_stay_text_in_a_notebook_and_a_page(tmp_path):
    fit = fp.pca(hostile())
    fit.report(tmp_path / "r.html")
    for source in (fit._repr_html_(), (tmp_path / "r.html").read_text("utf-8")):
        page = html.document_fromstring(source)
        assert page.xpath("//script") == []
        assert set(HOSTILE[:-1]) <= {cell.text for cell in page.xpath("//tbody//th")}


def test_notebook_styles_reach_nothing_else():
    style = html.document_fromstring(RESULTS["pca"]()._repr_html_()).findtext(".//style")
    selectors = [one for rule in re.findall(r"([^{}]+)\{", style) for one in rule.split(",")]
    assert {selector.split()[0] for selector in selectors} == {".fitproof"}


def test_a_loaded_fit_reports_without_its_data(tmp_path):
    RESULTS["distribution"]().save(tmp_path / "m.json")
    fp.load(tmp_path / "m.json").report(tmp_path / "r.md")
    assert "norm(loc = 11.9259" in (tmp_path / "r.md").read_text("utf-8")


@pytest.mark.parametrize(
    ("name", "lang", "cause"),
    [
        ("r.pdf", "en", "ends in .html"),
        ("r.html", "fr", "lang must"),
        ("data.md", "en", "overwrite"),
    ],
)
def test_a_refused_report_writes_nothing(tmp_path, name, lang, cause):
    data = shutil.copy(GLUCOSE, tmp_path / "data.md")
    with pytest.raises(fp.InputError, match=cause):
        fp.pca(data).report(tmp_path / name, lang)
    assert list(tmp_path.iterdir()) == [data]
    assert data.read_bytes() == GLUCOSE.read_bytes()


def test_the_command_line_speaks_chinese(tmp_path, capsys):
    report = tmp_path / "r.html"
    assert main(["pca", str(GLUCOSE), "--lang", "zh", "--report", str(report)]) == 0
    assert "主成分分析" in capsys.readouterr().out
    page = html.fromstring(report.read_bytes())
    assert "碎石图" in page.xpath("//svg//text/text()")
    assert page.xpath("//*[starts-with(@href, 'http')]") == []


def test_the_command_line_refuses_before_it_reads(tmp_path, capsys):
    absent = str(tmp_path / "absent.md")
    for report, cause in (("r.txt", "ends in .html"), (absent, "overwrite")):
        assert main(["pca", absent, "--report", report]) == 2
        assert cause in capsys.readouterr().err


def test_side_by_side_agrees_with_statsmodels():
    data = pd.read_csv(GLUCOSE)
    formulas = {"small": "glucose ~ insulin", "large": "glucose ~ insulin + hba1c + cholesterol"}
    both = fp.side_by_side({name: fp.regress(formula, data) for name, formula in formulas.items()})
    grid = both.blocks()[1]
    labels = [row[0] for row in grid.rows]
    for column, (name, formula) in enumerate(formulas.items(), 1):
        theirs = smf.ols(formula, data).fit()
        for term, p in theirs.pvalues.items():
            estimate, error = (grid.rows[labels.index(term) + k][column] for k in (0, 1))
            stars = "***" if p < 0.001 else "**" if p < 0.01 else "*" if p < 0.05 else ""
            assert estimate == f"{theirs.params[term]:.4f}{stars}"
            assert error == f"({theirs.bse[term]:.4f})"
        assert grid.rows[labels.index("R²")][column] == f"{theirs.rsquared:.4f}"
        assert both.table()[name, "p_value"].dropna().to_dict() == pytest.approx(
            dict(theirs.pvalues)
        )
    assert grid.rows[labels.index("hba1c")][1] == ""
    assert "do not compare" not in both.summary()


def test_side_by_side_says_what_does_not_compare():
    data = measured()
    halves = [fp.regress("age ~ pulse", data[:30]), fp.regress("age ~ pulse", data[30:], cov="HC3")]
    others = [fp.regress("age ~ .", data, penalty="lasso", alpha=0.1), RESULTS["distribution"]()]
    assert "do not compare" in " ".join(fp.side_by_side(halves).summary().split())
    summary = fp.side_by_side(halves + others).summary()
    assert "Robust errors (HC3): (2)." in summary
    assert "no stars: (3)." in summary
    assert not re.search(r"^loc.*\*", summary, re.MULTILINE)


@pytest.mark.parametrize("fits", [[], [1], "ab", None])
def test_side_by_side_refuses_what_is_no_list_of_fits(fits):
    with pytest.raises(fp.InputError, match="fit"):
        fp.side_by_side(fits)


def test_a_summary_takes_a_language():
    fit = fp.regress("glucose ~ .", GLUCOSE)
    assert "结论：最优" in str(fit.summary(lang="zh"))
    assert "Verdict: optimal" in str(fit.summary())


def test_reports_written_from_several_threads_are_the_same_bytes(tmp_path):
    fit, paths = fp.regress("glucose ~ insulin", GLUCOSE), [tmp_path / f"{k}.html" for k in "abcd"]
    fit.report(paths[0])
    with ThreadPoolExecutor(3) as threads:
        list(threads.map(fit.report, paths[1:]))
    assert len({path.read_bytes() for path in paths}) == 1
