"""Tables keep numbers exact where a program reads them, and users' text as text everywhere."""

import csv
import io
import json

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from bayesfit.report.tables import rounded_to, write_table


def written(frames, form):
    stream = io.StringIO()
    write_table(frames, form, stream)
    return stream.getvalue()


@given(st.lists(st.floats(allow_nan=False), min_size=1))
def test_csv_keeps_every_digit(values):
    frame = {"a": np.array(values), "b": -np.array(values), "n": np.arange(len(values))}
    _, *rows = csv.reader(io.StringIO(written(frame, "csv")))
    assert [(float(a), float(b), int(n)) for a, b, n in rows] == [(v, -v, n) for n, v in enumerate(values)]


@pytest.mark.parametrize(
    ("text", "form", "expected"),
    [
        ("=1+1", "csv", "'=1+1"),
        ("@sum", "csv", "'@sum"),
        ("-3.5", "csv", "-3.5"),
        ('a,"b"', "csv", '"a,""b"""'),
        ("A-", "csv", "A-"),
        ("=1+1", "json", '"=1+1"'),
        ("é", "json", '"é"'),
        ("<b>|a_b", "markdown", r"\<b\>\|a\_b"),
        ("$x$ a_b% \\input", "latex", r"\$x\$ a\_b\% \textbackslash{}input"),
        ("a\x1b[2Jb", "table", "a [2Jb"),
    ],
)
def test_text_stays_text_in_headers_and_cells(text, form, expected):
    lines = written({text: np.array([text], dtype=object)}, form)
    assert lines.count(expected) == 2 and (form != "csv" or lines == f"{expected}\n{expected}\n")


def test_pieces_join_and_gaps_are_empty():
    pieces = [{"x": np.array([1.5, np.nan]), "n": np.array([1, 2])}, {"x": np.array([np.inf]), "n": np.array([3])}]
    assert written(iter(pieces), "csv") == "x,n\n1.5,1\n,2\ninf,3\n"
    assert [row["x"] for row in json.loads(written(iter(pieces), "json"))] == [1.5, None, None]
    assert json.loads(written({"x": np.array([])}, "json")) == []


@pytest.mark.parametrize(
    ("value", "sd", "expected"),
    [
        (154.6012, 0.412, "154.601"),
        (1000000.01234, 0.001, "1000000.01234"),
        (12345.6, 2345, "12346"),
        (-0.001, 5, "0.00"),
        (1.23456e-9, 1e-10, "1.235e-09"),
        (3, 0, "3"),
    ],
)
def test_rounding_follows_the_uncertainty(value, sd, expected):
    assert rounded_to(value, sd) == expected
