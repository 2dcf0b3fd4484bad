"""Left sides such as log(y): the way back, and the Jacobian."""

from types import SimpleNamespace

import numpy as np
import pytest

from bayesfit.data.evaluate import Columns
from bayesfit.data.typed import table_from_columns
from bayesfit.formula.parse import template
from bayesfit.likelihoods.transformed import transform_of

Y = np.random.default_rng(1).uniform(0.05, 0.95, 30)


def left_side(text):
    columns = Columns(table_from_columns({"y": Y, "n": Y[::-1]}, "given"))
    return SimpleNamespace(tree=template(text), columns=columns, levels=[], is_measured=True)


@pytest.mark.parametrize(
    "text",
    [
        *("log(y)", "log2(y)", "log10(y / 100)", "log1p(y)", "log(y + 1)", "log(2 - y)", "exp(y)", "sqrt(y)"),
        *("cbrt(y)", "square(y)", "qlogis(y)", "qnorm(y)", "asin(sqrt(y))", "I(-1000 / y)", "I(y^0.3)", "I(3 * y)"),
        *("scale(log(y))", "center(y)", "I((y^-0.5 - 1) / -0.5)", "pow(y, 2)", "I(-y)", "I(y / max(y))"),
    ],
)
def test_a_left_side_is_undone_and_its_jacobian_is_its_slope(text):
    response = left_side(text)
    found, columns = transform_of(response), response.columns
    assert found.name == "y"
    np.testing.assert_allclose(found.undo(columns(response.tree)), Y)
    up, down = (columns.on(table_from_columns({"y": Y + step}, "given"))(response.tree) for step in (1e-6, -1e-6))
    np.testing.assert_allclose(found.log_jacobian(columns.table), np.log(np.abs(up - down) / 2e-6), atol=1e-6)


@pytest.mark.parametrize("text", ["y", "abs(y)", "y - n", "round(y)", "square(y - 0.5)"])
def test_what_cannot_be_undone_is_left_alone(text):
    assert transform_of(left_side(text)) is None


def test_a_ratio_of_columns_is_the_response():
    assert transform_of(left_side("log(y / n)")).name == "y/n"
