import math

import numpy as np
import pytest
import stanli
from hypothesis import given, settings
from hypothesis import strategies as st

from bayesfit.errors import InputError
from bayesfit.formula import tree as t
from bayesfit.formula.evaluate import Evaluator
from bayesfit.formula.expand import expand, product_label, split_formula
from bayesfit.formula.functions import FUNCTIONS
from bayesfit.formula.parse import MAX_DEPTH, parse
from bayesfit.priors.prior import parse_prior
from bayesfit.stancode.code import Code
from bayesfit.stancode.expressions import to_stan

VALUES = [
    ("-x^2", -9),
    ("2^3^2", 512),
    ("2^-1", 0.5),
    ("2**3", 8),
    ("-2^-x", -0.125),
    ("1e-05 * 1E5", 1),
    (".5 + 5.", 5.5),
    ("1 - 2 - 3", -4),
    ("12 / 2 / 3", 2),
    ("2 * -x + 1", -5),
    ("-7 %% x", 2),
    ("x > 2 and not x > 3", 1),
    ("x == 1 | x == 3 & x == 4", 0),
    ("!x == 4", 1),
    ("x in [1, 3]", 1),
    ("x %in% c(1, 2)", 0),
    ("ifelse(x > 5, 1, pi)", math.pi),
    ("`body mass` + Sepal.Length + größe", 7),
    ("b_wool[B]:tension[M] * 2", 10),
    ("(x > 1) / (x > 2) / 2", 0.5),
]
NAMES = {"x": 3.0, "body mass": 1.0, "Sepal.Length": 2.0, "größe": 4.0, "b_wool[B]:tension[M]": 5.0}


@pytest.mark.parametrize(("text", "value"), VALUES)
def test_expressions_follow_r(text, value):
    assert Evaluator({k: np.float64(v) for k, v in NAMES.items()})(parse(text)) == pytest.approx(value)


def in_stan(text, x):
    code = to_stan(parse(text), lambda node: Code("x") if node == t.Name("x") else None)
    return stanli.Function("f", stan_code=f"functions {{ real f(real x) {{ return {code}; }} }}")(x=x)


@pytest.mark.parametrize(("text", "value"), [row for row in VALUES if set(t.names_in(parse(row[0]))) <= {"x"}])
def test_stan_reads_expressions_alike(text, value):
    if " in " in text or "%in%" in text:
        with pytest.raises(InputError, match="cannot depend on a parameter"):
            in_stan(text, 3.0)
    else:
        assert in_stan(text, 3.0) == pytest.approx(value)


@pytest.mark.parametrize("name", FUNCTIONS)
def test_each_function_is_the_same_in_stan_and_numpy(name):
    text = f"{name}({['x', 'x, x - 0.2'][FUNCTIONS[name].arity - 1]})"
    x = -0.7 if name == "log1m_exp" else 0.7
    assert in_stan(text, x) == pytest.approx(Evaluator({"x": np.float64(x)})(parse(text)), rel=1e-9)


def test_missing_values_have_three_valued_logic():
    values = Evaluator({"x": np.array([np.nan, np.nan]), "y": np.array([0.0, 1.0])})
    np.testing.assert_array_equal(values(parse("x > 0 and y")), [0, np.nan])
    np.testing.assert_array_equal(values(parse("x > 0 or y")), [np.nan, 1])


@pytest.mark.parametrize(
    ("right", "terms"),
    [
        ("a", "1 a"),
        ("0 + a", "a"),
        ("a - 1", "a"),
        ("-1 + a", "a"),
        ("a + 0 + 1", "1 a"),
        ("a:b + a + a", "1 a a:b"),
        ("a * b + b:a", "1 a b a:b"),
        ("a * b * c - a:b:c", "1 a b c a:b a:c b:c"),
        ("(a + b + c)^2", "1 a b c a:b a:c b:c"),
        ("(a + b):c", "1 a:c b:c"),
        ("a / b", "1 a a:b"),
        ("a / b / c", "1 a a:b a:b:c"),
        ("(a + b) / c", "1 a b a:b:c"),
        ("I(a ^ 2) + log(b / 1e-5)", "1 I(a^2) log(b/1e-05)"),
        ("a + (1 | g/h)", "1 a (1|g) (1|g:h)"),
        ("(1 | g)", "1 (1|g)"),
        ("(a + 1 | g)", "1 (1 a|g)"),
        ("(0 + a || g) + (1 | p | h)", "1 (a||g) (1|h)"),
    ],
)
def test_formulas_expand_as_in_r(right, terms):
    def words(found):
        groups = (f"({words(g.terms)}{'|' if g.correlated else '||'}{product_label(g.grouping)})" for g in found.groups)
        return " ".join([*["1"] * found.intercept, *map(product_label, found.products), *groups])

    assert words(expand(split_formula(parse(f"y ~ {right}")).right)) == terms


def test_a_formula_may_have_thousands_of_terms():
    assert len(expand(parse(" + ".join(f"x{i}" for i in range(4000)))).products) == 4000


@pytest.mark.parametrize(
    "text",
    ["(" * 5000 + "x" + ")" * 5000, "-" * 5000 + "x", "x" + "*x" * 5000, "x" + "^x" * 5000, "f(" * 5000, "x+" * 10**6],
    ids=range(6),
)
def test_input_past_the_limits_is_refused(text):
    with pytest.raises(InputError, match=f"nested more than {MAX_DEPTH}|longer than"):
        parse(text)


def test_an_explosion_of_interactions_is_refused():
    with pytest.raises(InputError, match="more than 5,000 terms"):
        expand(parse(" * ".join(f"x{i}" for i in range(40))))


names = st.sampled_from(["x", "a.b", "é", "not", "in", "body mass", "b[1]", "1st", "e1"])
leaves = st.one_of(
    st.floats(0, 1e300).map(abs).map(t.Number),
    names.map(t.Name),
    st.sampled_from(["", "a b", 'q"', "it's"]).map(t.Text),
)


def branches(inner):
    several = st.lists(inner, max_size=3).map(tuple)
    operators = st.sampled_from([op for op in t.PRECEDENCE if op not in ("+", "-", "!", "sign")])
    signed = st.lists(st.tuples(st.sampled_from("+-"), inner), min_size=1, max_size=3)
    return st.one_of(
        st.builds(t.Unary, st.sampled_from("+-!~"), inner),
        st.builds(t.Binary, operators, inner, inner),
        st.builds(lambda a, rest: t.Sum(("+", *(s for s, _ in rest)), (a, *(p for _, p in rest))), inner, signed),
        st.builds(t.Call, names, several, st.dictionaries(names, inner, max_size=2).map(lambda d: tuple(d.items()))),
        several.map(t.ListOf),
    )


@settings(max_examples=300)
@given(st.recursive(leaves, branches, max_leaves=12), st.sampled_from([" ", ""]))
def test_printing_then_parsing_gives_the_same_tree(tree, space):
    assert parse(t.show(tree, space)) == tree


PIECES = [*"()[]|~+-*/^:,=<>!&`'\" .1e\n", "x", "y", "0", "||", "%in%", "log(", "normal(0, 1)", "T[", "I(", "lkj(", "é"]
texts = st.one_of(st.lists(st.sampled_from(PIECES), max_size=12).map("".join), st.text(max_size=20))


@settings(max_examples=600)
@given(texts, st.sampled_from(["", "y ~ ", "normal(", "normal(0, 1) T["]))
def test_any_text_gives_a_tree_or_a_located_error(text, prefix):
    readers = [
        lambda text: expand(split_formula(parse(text)).right),
        lambda text: Evaluator({"x": np.ones(2)})(parse(text)),
        lambda text: parse_prior(text).fold(Evaluator()),
    ]
    for read in readers:
        try:
            read(prefix + text)
        except InputError as error:
            assert error.where is not None
            assert error.cause in str(error)


numbers = st.floats(1e-9, 1e9).map(t.spell)


@given(numbers, numbers, st.sampled_from(["", "0", "-1.5", "sigma", "pmin(a, b)"]), st.sampled_from(["", "9", "2 * s"]))
def test_printing_then_parsing_gives_the_same_prior(centre, scale, low, high):
    prior = parse_prior(f"student_t(3,-{centre},sigma={scale})T[{low},{high}]").fold(Evaluator())
    assert parse_prior(str(prior)).fold(Evaluator()) == prior
    assert prior.call.arguments[1:] == (t.Number(-float(centre)), t.Number(float(scale)))
