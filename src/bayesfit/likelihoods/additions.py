"""What follows the bar on a formula's left side: trials, se, weights, cens and trunc."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from bayesfit.arrays import Bools, Floats, Numeric
from bayesfit.data.evaluate import Columns
from bayesfit.data.table import Table
from bayesfit.errors import InputError, Location, suggest
from bayesfit.families.family import Family
from bayesfit.formula.arguments import Arguments
from bayesfit.formula.expand import Formula
from bayesfit.formula.tree import Call, Tree, names_in, show
from bayesfit.frozen import Frozen
from bayesfit.terms.node import Data

TAKES = {"trials": ["n"], "se": ["x", "sigma"], "weights": ["x"], "cens": ["x", "y2"], "trunc": ["lb", "ub"]}
LEFT, NONE, RIGHT, INTERVAL = -1, 0, 1, 2
CENSORING = {
    **{"left": LEFT, "none": NONE, "right": RIGHT, "interval": INTERVAL},
    **{"-1": LEFT, "0": NONE, "1": RIGHT, "2": INTERVAL},
    **{"false": NONE, "true": RIGHT, "no": NONE, "yes": RIGHT},
}


def applies(addition: str, family: Family) -> bool:
    has_tails = family.lcdf is not None
    allowed = {"trials": family.has_trials, "se": family.takes_se, "cens": has_tails, "trunc": has_tails}
    return allowed.get(addition, True)


def optional_trees(additions: tuple[Tree, ...]) -> list[Tree]:
    """Returns the far end of a censoring interval, which only some rows have."""
    calls = (Arguments(a, TAKES["cens"]) for a in additions if isinstance(a, Call) and a.function == "cens")
    return [call["y2"] for call in calls if "y2" in call]


def with_shared_weights(formulas: list[Formula]) -> list[Formula]:
    """Gives weights() on any of these formulas to all. Their responses have one density, so it is the row's."""
    calls = (each for formula in formulas for each in formula.additions if isinstance(each, Call))
    weights = list(dict.fromkeys(call for call in calls if call.function == "weights"))
    if len(weights) > 1:
        cause = "responses that are joined within a row share its weight"
        raise InputError(cause, weights[1].where, f"Give {show(weights[0])} alone.")
    return [replace(f, additions=(*f.additions, *(w for w in weights if w not in f.additions))) for f in formulas]


class Additions(Frozen):
    def __init__(
        self, written: tuple[Tree, ...], family: Family, response: str, columns: Columns, where: Location | None
    ) -> None:
        self.columns, self.response = columns, response
        self.calls: dict[str, Arguments] = {}
        self.data: dict[str, Data] = {}
        for tree in written:
            name = tree.function if isinstance(tree, Call) else show(tree)
            if not isinstance(tree, Call) or name not in TAKES:
                remedy = suggest(name, [f"{key}()" for key in TAKES], "After the bar come")
                raise InputError(f"{show(tree)} cannot follow the response", tree.where, remedy)
            if name in self.calls:
                raise InputError(f"{name}() is given twice", tree.where, "Keep one.")
            self.calls[name] = Arguments(tree, TAKES[name], required=name != "trunc")
            if not applies(name, family):
                remedy = f"Remove it, or choose another family{', such as binomial' if name == 'trials' else ''}."
                raise InputError(f"{name}() does not apply to the {family.name} family", tree.where, remedy)
        if family.has_trials and "trials" not in self.calls:
            remedy = f"Write {response} | trials(n) ~ ..., or use the bernoulli family for one trial per row."
            raise InputError(f"{family.name} needs the number of trials", where, remedy)
        self.has_sigma = "se" not in self.calls or self.calls["se"].flag("sigma")
        whole = "a whole number from 0 up to 2^53"
        self._bounded("trials", "n", lambda n: (n >= 0) & (n % 1 == 0) & (n < 2**53), whole)
        self._bounded("se", "x", lambda se: se >= 0 if self.has_sigma else se > 0, "above 0")
        self._bounded("weights", "x", lambda weight: weight >= 0, "at least 0")
        if call := self.calls.get("cens"):
            self.data["censoring"] = Data(self._censoring, "censoring", show(call.call))
            self.data["y2"] = Data(self._interval_end, "y_upper")
        if call := self.calls.get("trunc"):
            if not call.call.children():
                raise InputError("trunc() has no bound", call.call.where, "Write trunc(lb = 0), trunc(ub = 1) or both.")
            self.data["lb"] = Data(lambda rows: self._limits(rows)[0], "y_least")
            self.data["ub"] = Data(lambda rows: self._limits(rows)[1], "y_most")

    def _refuse(self, tree: Tree, cause: str, bad: Bools, rows: Table, remedy: str = "") -> None:
        if bad.any():
            raise InputError(f"{cause} on {rows.place(bad)}", tree.where, remedy or "Correct or filter those rows.")

    def _bounded(self, name: str, argument: str, test: Callable[[Floats], Bools], words: str) -> None:
        def read(rows: Table) -> Floats:
            values = self.columns.on(rows).finite(tree)
            self._refuse(tree, f"{name}({show(tree)}) is not {words}", ~test(values), rows)
            return values

        if name in self.calls:
            tree = self.calls[name][argument]
            self.data[name] = Data(read, name, show(tree))

    def _limit(self, tree: Tree | None, absent: float, rows: Table) -> Numeric:
        """Returns a bound. It is one number if it names no column, which may spare Stan a value per row."""
        if tree is None:
            return np.float64(absent)
        values = self.columns.on(rows).finite(tree, np.isinf)
        return values if names_in(tree) or not len(values) else values[0]

    def _limits(self, rows: Table) -> tuple[Numeric, Numeric]:
        call = self.calls["trunc"]
        low, high = self._limit(call.get("lb"), -np.inf, rows), self._limit(call.get("ub"), np.inf, rows)
        self._refuse(call.call, f"lb is not below ub in {show(call.call)}", np.full(len(rows), low >= high), rows)
        return low, high

    def _censoring(self, rows: Table) -> Floats:
        tree = self.calls["cens"]["x"]
        codes, labels = self.columns.on(rows).column(tree).labelled
        kinds = np.array([*(CENSORING.get(label.lower(), np.nan) for label in labels), np.nan])[codes]
        remedy = "Use none, right, left and interval, or 0, 1, -1 and 2. Note that 1 means censored, not an event."
        self._refuse(tree, f"{show(tree)} is no kind of censoring", np.isnan(kinds), rows, remedy)
        return kinds

    def _interval_end(self, rows: Table) -> Floats:
        call, is_interval = self.calls["cens"], self._censoring(rows) == INTERVAL
        if "y2" in call:
            return self.columns.on(rows).finite(call["y2"], lambda values: ~is_interval)
        remedy = f"Write cens({show(call['x'])}, upper), where upper is the column of the intervals' ends."
        self._refuse(call["x"], "an interval has no end", is_interval, rows, remedy)
        return np.zeros(len(rows))

    def check(self, y: Floats, rows: Table) -> None:
        values = {name: data.read(rows) for name, data in self.data.items()}
        if call := self.calls.get("trunc"):
            outside = (y < values["lb"]) | (y > values["ub"])
            self._refuse(call.call, f"{self.response} is outside {show(call.call)}", outside, rows)
        if call := self.calls.get("cens"):
            empty = (values["censoring"] == INTERVAL) & (values["y2"] <= y)
            self._refuse(call.call, f"the interval does not end above {self.response}", empty, rows)
