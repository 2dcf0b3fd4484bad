"""The comparison of printed output lets Monte Carlo error pass, and nothing else."""

import pytest

from manual.outputs import expected

TABLE = """\
parameter    mean    sd  lower  upper  r_hat  ess_bulk
b_x[1]      40.72  3.16  34.50  46.80  1.001      7436
sigma       376.8  14.6  349.3  406.2  1.003      7129
"""
NOTES = """\
Rows: 344 read, 342 used.
It gives sigma 5.859 ± 0.913.
R-hat at most 1.003, bulk ESS at least 7,129, no divergences.
"""
PROGRAM = "data {\n  int N;\n}\nmodel {\n  y ~ normal(0, 2.5);\n}\n"
OUTPUTS = [TABLE, NOTES, PROGRAM]


@pytest.mark.parametrize(
    "shown",
    [
        TABLE.replace("40.72", "40.91").replace("406.2", "403.9"),
        TABLE.replace("1.001      7436", "1.009       980"),
        NOTES.replace("5.859", "5.93").replace("1.003", "1.01").replace("7,129", "950"),
        "parameter    mean    sd  lower  upper  r_hat  ess_bulk\n...\n",
        "...\nsigma       377.5  14.6  349.3  406.2  1.003      7129\n",
        "...\nmodel {\n...\n",
    ],
)
def test_monte_carlo_error_and_excerpts_pass(shown):
    assert expected(shown, OUTPUTS) == shown


@pytest.mark.parametrize(
    ("printed", "right", "wrong"),
    [
        (TABLE, "40.72", "41.72"),
        (TABLE, "  40.72", " -40.72"),
        (TABLE, "14.6", "17.6"),
        (TABLE, "349.3", "339.3"),
        (TABLE, "b_x[1]", "b_x[2]"),
        (TABLE, "upper", "above"),
        (TABLE, "sigma       376.8  ", "sigma     376.8    "),
        (TABLE, TABLE.splitlines(keepends=True)[-1], ""),
        (NOTES, "342", "343"),
        (NOTES, "5.859", "7.859"),
        (NOTES, "no divergences", "4 divergences"),
    ],
)
def test_a_wrong_number_word_or_layout_is_replaced(printed, right, wrong):
    assert expected(printed.replace(right, wrong), OUTPUTS) == printed


def test_an_excerpt_of_stan_is_exact_and_stays_an_excerpt():
    shown = "...\nmodel {\n  y ~ normal(0, 2.4);\n...\n"
    assert expected(shown, OUTPUTS, is_exact=True) == shown.replace("2.4", "2.5")


def test_output_needs_an_example():
    with pytest.raises(AssertionError, match="No example prints this"):
        expected(TABLE, [""])
