"""The summary table of any draws."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np

from bayesfit.arrays import Floats, Frame, Ints
from bayesfit.errors import InputError, suggest
from bayesfit.inference.diagnostics import convergence
from bayesfit.posterior.intervals import check_widths, interval_of, mode, quantile
from bayesfit.posterior.select import Block, Selection

MAP = "map"
MAX_SQUARE = 2000  # parameters in a table of correlations, which then has four million cells
POINTS: dict[str, Callable[[Floats], Floats]] = {
    "mean": lambda ordered: ordered.mean(axis=0),
    "median": lambda ordered: quantile(ordered, 0.5),
    "mode": lambda ordered: np.array([mode(column) for column in ordered.T]),
}


@dataclass(frozen=True)
class SummaryOptions:
    probs: Sequence[float] = (0.95,)
    interval: str = "eti"
    point: str = "mean"
    quantiles: Sequence[float] = ()
    mcse: bool = False
    # By name: the joint mode, where the point is `map`; and the values that the data were simulated from.
    joint_mode: Mapping[str, float] = field(default_factory=dict)
    truth: Mapping[str, float] | None = None

    def __post_init__(self) -> None:
        check_widths(self.probs, self.interval)
        if self.point not in (known := [*POINTS, MAP]):
            raise InputError(f'no point estimate named "{self.point}"', remedy=suggest(self.point, known))
        if not all(0 <= probability <= 1 for probability in self.quantiles):
            raise InputError("quantiles lie between 0 and 1", remedy="As in --quantiles 0.1,0.5,0.9.")


def stack(frames: Sequence[Frame]) -> Frame:
    """Puts one table under another. Where one lacks a column of the first, its cells are empty."""

    def cells(frame: Frame, key: str) -> np.ndarray:
        return frame[key] if key in frame else np.full(len(next(iter(frame.values()))), None)

    return {key: np.concatenate([cells(frame, key) for frame in frames]) for key in frames[0]}


def _looked_up(values: Mapping[str, float], names: list[str]) -> Floats:
    return np.array([values.get(name, np.nan) for name in names])


def _summarize(block: Block, chains: int, options: SummaryOptions) -> Frame:
    draws, widths = block.read(), len(options.probs)
    ordered = np.sort(draws, axis=0)
    found = convergence(draws.reshape(chains, -1, len(block.names)))
    bounds = np.array([interval_of(ordered, prob, options.interval) for prob in options.probs])
    # A draw that is undefined sorts last, and leaves the whole summary undefined.
    bounds[..., np.isnan(ordered[-1])] = ordered[:, np.isnan(ordered[-1])] = np.nan
    notes = {key: np.array(cells, object if isinstance(cells[0], str) else None) for key, cells in block.notes.items()}
    with np.errstate(all="ignore"):
        point = _looked_up(options.joint_mode, block.names) if options.point == MAP else POINTS[options.point](ordered)
        before = {
            "parameter": np.array(block.names, dtype=object),
            **notes,
            options.point: np.where(ordered[0] == ordered[-1], ordered[0], point),
            "sd": np.where(ordered[0] == ordered[-1], 0, draws.std(axis=0, ddof=min(1, len(draws) - 1))),
        }
    after = {f"q{100 * probability:g}": quantile(ordered, probability) for probability in options.quantiles}
    after |= {key: values for key, values in found.items() if options.mcse or key not in ("mcse_mean", "mcse_sd")}
    frame = {key: np.repeat(values, widths) for key, values in before.items()}
    frame |= {"prob": np.tile(options.probs, len(block.names))} if widths > 1 else {}
    frame |= {"lower": bounds[:, 0].T.ravel(), "upper": bounds[:, 1].T.ravel()}
    if options.truth is not None:
        truth = frame["sim"] = np.repeat(_looked_up(options.truth, block.names), widths)
        verdicts = np.where((frame["lower"] <= truth) & (truth <= frame["upper"]), "OK", "missed")
        frame["match"] = np.where(np.isnan(truth), "", verdicts).astype(object)
    return frame | {key: np.repeat(values, widths) for key, values in after.items()}


def summarize(selection: Selection, options: SummaryOptions = SummaryOptions()) -> Frame:
    """A row per parameter and interval width."""
    return stack([_summarize(block, selection.chains, options) for block in selection.blocks])


def estimates(draws: Floats, keys: Frame, options: SummaryOptions) -> Frame:
    """The summary of each column of draws, led by `keys` in place of a name, and without diagnostics."""
    if options.point == MAP:
        raise InputError("only parameters have a joint mode", remedy="Choose mean, median or mode.")
    frame = _summarize(Block([""] * draws.shape[1], lambda: draws), len(draws), options)
    keys = {key: np.repeat(cells, len(options.probs)) for key, cells in keys.items()}
    found = {key: cells for key, cells in frame.items() if key not in ("parameter", "r_hat", "ess_bulk", "ess_tail")}
    return beside(keys, slice(None), found)


def beside(given: Frame, at: Ints | slice, added: Frame) -> Frame:
    """The given columns at these rows, and the results. A given column with a result's name steps aside."""
    frame: Frame = {}
    for name, column in given.items():
        while name in added or name in frame:
            name += "_given"
        frame[name] = column[at]
    return frame | added


def association(selection: Selection, kind: str) -> Frame:
    """The correlations (`cor`) or covariances (`cov`) of the draws."""
    names = selection.names
    if len(names) > MAX_SQUARE:
        raise InputError(
            f"a table of {len(names):,} parameters squared is too large", remedy="Choose some with --pars."
        )
    with np.errstate(all="ignore"):
        matrix = np.atleast_2d(np.corrcoef(selection.matrix().T) if kind == "cor" else np.cov(selection.matrix().T))
    return beside({"parameter": np.array(names, dtype=object)}, slice(None), dict(zip(names, matrix, strict=True)))
