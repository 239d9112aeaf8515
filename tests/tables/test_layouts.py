"""Wherever a table stands in its file, it is read alike whole, in pieces and for writing out."""

import io

import numpy as np
import pandas as pd
import pytest
import xlsxwriter
from numpy.testing import assert_allclose

import fitproof as fp
from fitproof.cli import main
from fitproof.tables.stream import parts

RNG = np.random.default_rng(0)
N = 60
CLEAN = pd.DataFrame(
    {
        "y": RNG.normal(30, 9, N).round(2),
        "x": RNG.uniform(1, 20, N).round(1),
        "g": RNG.choice(["east", "west"], N),
    }
)
X = np.column_stack([np.ones(N), CLEAN.x, CLEAN.g == "west"])
COEF = np.linalg.lstsq(X, CLEAN.y)[0]
TEXT = CLEAN.to_csv(index=False, lineterminator="\n")
HEAD, *ROWS = TEXT.splitlines()
BODY = "\n".join(ROWS) + "\n"


@pytest.fixture
def saved(tmp_path, monkeypatch):
    monkeypatch.setattr(parts, "PIECE_BYTES", 200)

    def write(text):
        (tmp_path / "table.txt").write_bytes(text.encode())
        return tmp_path / "table.txt"

    return write


def as_r_writes(separator, quote='"'):
    def quoted(cell):
        return f"{quote}{cell}{quote}"

    rows = [[quoted(k + 1), str(y), str(x), quoted(g)] for k, y, x, g in CLEAN.itertuples()]
    return "".join(separator.join(row) + "\n" for row in [list(map(quoted, CLEAN)), *rows])


def among(line):
    return "\n".join([HEAD, line, *ROWS[:25], line, line, *ROWS[25:], line])


def beside(notes):
    width = max(note.count(",") for note in notes.values())
    return "\n".join(row + notes.get(k, "," * width) for k, row in enumerate([HEAD, *ROWS]))


LAYOUTS = {
    "R": as_r_writes(" "),
    "R with commas": as_r_writes(","),
    "R with tabs": as_r_writes("\t"),
    "R without quotes": as_r_writes(" ", ""),
    "R with commas and no quotes": as_r_writes(",", ""),
    "printed frame": CLEAN.to_string(),
    "comments above": '# made by a, b, c\n# 5" disk; 2024\n' + TEXT,
    "many comments above": "% a; b; c\n" * 300 + TEXT,
    "comments among": among("# checked, by hand, on 5 May, twice"),
    "comments as wide as a row": among("// site 2, 3, 4"),
    "row made a comment": among("#99.5,1.5,east"),
    "comments among blanks": among("% a b c d e").replace(",", " "),
    "comments and CRLF": among("# a").replace("\n", "\r\n"),
    "commented header": "# from the ward\n# " + TEXT,
    "commented header, joined": "#" + TEXT,
    "commented header, blanks": "# " + TEXT.replace(",", " "),
    "commented header, percent": "% " + TEXT.replace(",", "\t"),
    "title with digits": "Trial 3,site A,\n" + TEXT,
    "title as wide as the table": "Trial,2024,3\n" + TEXT,
    "details": "Made by,Ann,Bo\nWard,3,b\n\n" + TEXT,
    "units with digits": f"{HEAD}\n10^4 t,1000 ha,\n{BODY}",
    "other units with digits": f"{HEAD}\n2015=100,10⁴ m³,\n{BODY}",
    "notes beside": beside({0: ",,Checked in May", 3: ",,12.5"}),
    "notes right beside": beside({2: ",odd", 40: ",weighed again"}),
    "notes under": TEXT + "\nTaken in May, June, July, and August\nby Ann, Bo\n",
    "sentence under": TEXT + "Data from Smith, Jones, Lee, and Wu\n",
    "long title over blanks": "Results of the May trial\n" + TEXT.replace(",", " "),
    "source under": TEXT + "Source: records, 2024\n",
    "source in two cells": TEXT + "来源：,统计局,\n",
    "full-width commas": TEXT.replace(",", "，"),
    "both commas": HEAD.replace(",", "，") + "\n" + BODY,
    "colons": TEXT.replace(",", "::"),
}
FRAMED = "".join(f"9,{row},junk\n" for row in ["a,b,c", "1,2,3", HEAD, *ROWS, "7,8,9", *ROWS])
SETTLED = {
    "header": ("a,b,c\n1,2,3\n" * 150 + TEXT, {"header": 301}),
    "cells": (FRAMED, {"cells": f"B3:D{N + 3}"}),
    "open rows": ("\n".join(FRAMED.splitlines()[: N + 3]), {"cells": "b3:d"}),
    "open columns": (TEXT + "\n" + "a,b,c,d,e\n" + "1,2,3,4,5\n" * 99, {"cells": f"1:{N + 1}"}),
    "header apart": (f"{HEAD}\n1,2,3\nwho,knows\n{BODY}", {"header": 1, "cells": "A4:"}),
    "commented": ("# " + TEXT, {"header": 1}),
    "mark": (TEXT + "1.5,-999.0,east\n2.5,3,void\n", {"missing": [-999, "void"]}),
}
CASES = {name: (text, {}) for name, text in LAYOUTS.items()} | SETTLED


@pytest.mark.parametrize("stream", [False, True])
@pytest.mark.parametrize(("text", "options"), CASES.values(), ids=CASES)
def test_layout_gives_the_clean_fit(saved, text, options, stream):
    fit = fp.regress("y ~ .", saved(text), stream=stream, **options)
    assert fit.n == N
    assert_allclose(fit.coef[["Intercept", "x", "g[T.west]"]], COEF, rtol=1e-9)


@pytest.mark.parametrize("stream", ["--no-stream", "--stream"])
@pytest.mark.parametrize(("text", "options"), CASES.values(), ids=CASES)
def test_predictions_stand_beside_their_own_rows(saved, tmp_path, text, options, stream):
    model, out = tmp_path / "model.json", tmp_path / "out.csv"
    fp.regress("y ~ x + g", CLEAN).save(model)
    flags = [
        word
        for name, value in options.items()
        for word in (f"--{name}", ",".join(map(str, np.atleast_1d(value))))
    ]
    assert (
        main(["predict", str(model), str(saved(text)), stream, "--output", str(out), *flags]) == 0
    )
    written = pd.read_csv(out).dropna(subset="fit")
    assert_allclose(written.x.astype(float), CLEAN.x)
    assert_allclose(written.fit, X @ COEF)


def columns(*cells):
    return "".join(",".join(map(str, row)) + "\n" for row in zip(*cells, strict=True))


def levels(*names):
    return RNG.choice(names, N)


HEADLESS = {
    "label last": BODY,
    "label first": columns(CLEAN.g, CLEAN.x, CLEAN.y),
    "numbers": columns(CLEAN.x, CLEAN.y),
    "all words": columns(levels("p", "e"), levels("x", "b", "s"), levels("low", "high")),
    "words and counts": columns(levels("vhigh", "low"), levels("2", "4", "5more"), CLEAN.g),
    "ids": columns([f"P{k:03}" for k in range(N)], CLEAN.g),
    "names": columns(["Ann", "Bo", "Cy", "Di"], [31, 45, 52, 28]),
    "dates": columns(pd.date_range("2024", periods=N).strftime("%d %b %Y"), CLEAN.g),
    "marks": "?,?,east\n" + BODY,
    "limit": "ND,3.5,east\n" + BODY,
    "gaps": "12.5,,\n" + BODY,
    "sorted words": "treated,ill\n" * 9 + "treated,well\ncontrol,ill\n",
    "series by month": "1969,1687\n1969.08,1508\n1969.17,1507\n1969.25,1385\n",
    "blanks": BODY.replace(",", "  "),
    "padded": BODY.replace(",", ", "),
    "comments": "# made by a\n" + BODY,
    "years": columns(range(1990, 2000), range(1995, 2005)),
    "ratings": "1,2,3\n" + columns(levels(1, 2, 3), levels(1, 2, 3), levels(1, 2, 3)),
    "start of a series": "0,1\n" + columns(CLEAN.x, CLEAN.y),
}


@pytest.mark.parametrize("text", HEADLESS.values(), ids=HEADLESS)
def test_first_row_of_data_is_never_taken_for_a_header(saved, text):
    with pytest.raises(fp.InputError, match=r"header=False \(--header false\)"):
        fp.read_table(saved(text))
    frame = fp.read_table(saved(text), header=False).frame
    assert len(frame) == text.count("\n") - text.count("#")
    assert list(frame) == [f"x{k + 1}" for k in range(frame.shape[1])]


@pytest.mark.parametrize("stream", [False, True])
def test_no_header(saved, stream):
    fit = fp.regress("x1 ~ x2 + x3", saved("My trial\n" + BODY), header=False, stream=stream)
    assert_allclose(fit.coef, COEF, rtol=1e-9)


@pytest.mark.parametrize(
    "header",
    [
        *["2019,2020,site", "2021,2019,country", "y,2nd,g", "a,b,c", "N,Na,K", "0,1,group"],
        *["% fat,# of rooms,g", "# of rooms,x,g", "#,x,g", "y,2020,g", "2020-01,2020-02,g"],
        *["400,410,sample", "#1,#2,g", "5 mg,10 mg,g"],
    ],
)
def test_real_headers_stay(saved, header):
    frame = fp.read_table(saved(f"{header}\n{BODY}")).frame
    assert (list(frame), len(frame)) == (header.split(","), N)


@pytest.mark.parametrize("header", ["0,1,2", "2019,2020,2021", "1990,2000,2005"])
def test_numbers_are_a_header_where_that_is_plain(saved, header):
    text = f"{header}\n{columns(CLEAN.y, CLEAN.x, CLEAN.x)}"
    assert list(fp.read_table(saved(text)).frame) == header.split(",")


@pytest.mark.parametrize("first", ["#N/A,1.5,east", "<LOD,<LOD,", "ND,ND,", "lost,lost,east"])
def test_first_row_is_neither_units_nor_a_comment(saved, first):
    assert len(fp.read_table(saved(f"{HEAD}\n{first}\n{BODY}")).frame) == N + 1


def test_cells_that_open_with_a_sign_are_no_comments(saved):
    text = 'colour,y\n#ff0000,1.5\nred,2.5\n"two\n# lines",3.5\n# a note\n#00ff00,4.5\nblue,1\n'
    table = fp.read_table(saved(text))
    assert table.frame.y.tolist() == [1.5, 2.5, 3.5, 4.5, 1]
    assert table.notes == ("Skipped line 5: a comment.",)


def test_decimal_commas_are_not_taken_for_row_names(saved):
    with pytest.raises(fp.InputError, match="no header"):
        fp.read_table(saved("id,y\n1,2,5\n2,3,7\n3,1,9\n"))


@pytest.mark.parametrize("stream", [False, True])
@pytest.mark.parametrize("late", ["1.234", "2.000"])
def test_a_dot_among_hundreds_is_in_doubt(saved, late, stream):
    path = saved("y\tx\n" + "3\t850\n5\t920\n" * 150 + f"4\t{late}\n")
    with pytest.raises(fp.InputError, match=f"'{late}' may set off decimals or thousands"):
        fp.regress("y ~ x", path, stream=stream)
    assert fp.read_table(path, decimal=",").frame.x.iloc[-1] == round(1000 * float(late))
    assert fp.read_table(saved("y\tx\n3.5\t850\n4\t1.234\n")).frame.x[1] == 1.234


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"header": 0}, "counted from 1"),
        ({"header": True}, "counted from 1"),
        ({"header": "1"}, "counted from 1"),
        ({"header": 999}, "past the last"),
        ({"header": 9, "cells": "A1:C9"}, "no rows under it"),
        ({"cells": "B3"}, "a range such as"),
        ({"cells": 3}, "a range such as"),
        ({"cells": "C9:A1"}, "top left"),
        ({"cells": "H1:K9"}, "nothing in"),
        ({"missing": {"x": 1}}, "numbers or text"),
        ({"missing": [None]}, "numbers or text"),
    ],
)
def test_options_are_checked(saved, options, message):
    with pytest.raises(fp.InputError, match=message):
        fp.read_table(saved(TEXT), **options)


def test_a_frame_takes_marks_but_has_no_layout():
    assert fp.read_table({"x": [1, -999, 3]}, missing=-999).frame.x.count() == 2
    with pytest.raises(fp.InputError, match="for text files and sheets"):
        fp.regress("y ~ x", CLEAN, header=1)


def test_a_table_inside_a_sheet(tmp_path):
    with xlsxwriter.Workbook(path := tmp_path / "book.xlsx") as book:
        sheet = book.add_worksheet()
        for k, row in enumerate([list(CLEAN), *CLEAN.to_numpy().tolist()]):
            sheet.write_row(k + 2, 1, row)
            sheet.write_row(k + 2, 5, [k, k * k])
    assert_allclose(
        fp.regress("y ~ .", path, cells="B3:D63").coef.sort_index().iloc[[0, 2, 1]], COEF
    )
    table = fp.read_table(path, cells="C4:D5", header=False)
    assert (table.frame.x1.tolist(), table.lines.tolist()) == (CLEAN.x[:2].tolist(), [4, 5])


@pytest.mark.parametrize(
    "text", [TEXT + "1,2,east,4\n", TEXT + "1,2\n" + BODY, TEXT + BODY * 4 + "1,2,3,4,5\n"]
)
def test_what_cannot_be_worked_out_names_the_way_out(saved, text):
    with pytest.raises(fp.InputError, match="cells="):
        fp.read_table(saved(text))
    assert len(fp.read_table(saved(text), cells=f"A1:C{N + 1}")) == N


@pytest.mark.parametrize(
    ("separator", "header"), [("\t", ""), ("::", ""), (",", "userId,movieId,rating,timestamp\n")]
)
def test_ratings_as_movielens_lays_them_out(saved, separator, header):
    rng = np.random.default_rng(1)
    pairs = np.array(divmod(rng.permutation(300)[:200], 20)) + 1
    ratings, times = rng.integers(1, 6, 200), rng.integers(8 * 10**8, 9 * 10**8, 200)
    path = saved(header + columns(*pairs, ratings, times).replace(",", separator))
    table = fp.read_table(path, header=None if header else False)
    fit, direct = fp.fit_ratings(data=table, rank=0), fp.fit_ratings(*pairs, ratings, rank=0)
    assert_allclose(fit.predict(*pairs), direct.predict(*pairs))
    assert main(["recommend", str(path), "--rank", "0"]) == 0


def test_command_line(saved, capsys):
    path = str(saved(BODY + "1.5,-999,east\n2.5,-1,west\n"))
    flags = ["--header", "False", "--missing", "-999", "--missing", "-1"]
    assert main(["regress", path, "x1 ~ x2 + x3", *flags, "--json"]) == 0
    assert_allclose(pd.read_json(io.StringIO(capsys.readouterr().out), typ="series")["n"], N)
    assert main(["pca", path, *flags]) == 0
    assert main(["pca", path, "--header", "top"]) == 2
    assert "--header takes" in capsys.readouterr().err


@pytest.mark.parametrize("separator", ["\t", ",", ";"])
@pytest.mark.parametrize("names", ["{}", '"{}"', "car {}"])
def test_row_names_and_an_empty_last_column(saved, separator, names):
    rows = [f"{names.format(k + 1)},{row}," for k, row in enumerate(ROWS)]

    def under(header):
        return saved("\n".join([header, *rows]).replace(",", separator))

    for header in (None, 1):
        with pytest.raises(fp.InputError, match=r'separator, give cells="A:D".*cells="A:E"'):
            fp.read_table(under(HEAD + ",note"), header=header)
    for stream in (False, True):
        for header, cells in [(HEAD + ",note", "A:E"), ("k," + HEAD, "A:D"), ("id," + HEAD, None)]:
            fit = fp.regress("y ~ x + g", under(header), cells=cells, stream=stream)
            assert_allclose(fit.coef, COEF)


WORDS_ALONE = {
    "prose": (
        "item,meaning",
        "smokes,Whether the person smoked on most days of last year",
        "born,The year in which the person was born",
        "town,Place of birth",
    ),
    "Chinese prose": (
        "变量,含义",
        "吸烟,受访者在过去一年中是否每天都吸烟",
        "出生,受访者出生的年份和月份",
    ),
    "codes": ("Q1,firm", "7K,Kite Air", "AB,Able Air", "C4,Coast Lines", "DD,Dart"),
    "colours": ("fill,edge", "#A01B22,#0B0B0C", "#17FF3C,#C0C0C1", "#9D9E00,#11AA2B"),
    "twins": ("ours,theirs", "Chad,Chad", "Burma,Myanmar", "Peru,Peru", "Mali,Mali"),
    "answers": (
        "What did you like most about the course this term?",
        "The labs were well run and the tutors had time for us",
        "I liked that every week had a small project of its own",
    ),
}


@pytest.mark.parametrize("lines", WORDS_ALONE.values(), ids=WORDS_ALONE)
def test_a_table_of_words_keeps_its_first_row(saved, lines):
    assert fp.read_table(saved("\n".join(lines))).frame.columns.tolist() == lines[0].split(",")
    with pytest.raises(fp.InputError, match="header=False"):
        fp.read_table(saved("\n".join(lines[1:])))
