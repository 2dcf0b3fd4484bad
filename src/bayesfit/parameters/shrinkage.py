"""Priors that shrink a formula's slopes together, with brms's arguments and defaults."""

from __future__ import annotations

import math
from abc import abstractmethod
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from bayesfit.arrays import Floats, Numeric
from bayesfit.errors import InputError
from bayesfit.formula.arguments import Arguments
from bayesfit.frozen import Frozen
from bayesfit.parameters.base import Parameter, Values
from bayesfit.parameters.scalar import Scalar
from bayesfit.parameters.simplex import log_beta
from bayesfit.parameters.unconstrained import Bijection, Interval, LogRatios, Scaled
from bayesfit.priors.prior import Prior
from bayesfit.stancode.writer import Geometry, Writer


@dataclass
class Slopes(Frozen):
    """The slopes of one formula, which a shrinkage prior may take in together."""

    scalars: list[Scalar]
    labels: list[str]
    tag: str
    rows: int
    weight: Callable[[], float]  # the information in a row that the evidence assumes
    noise: Scalar | None = None  # the residual sd, if it is one number

    def weighted(self, writer: Writer, stem: str, values: Floats, size: str) -> str:
        """Declares sums that assume the rough weight of a row, and gives their code at the noise of each draw."""
        if not self.noise:
            return writer.data(stem, values, size)
        return f"{writer.data(stem, values / (self.weight() or 1), size)} * inv_square({writer.of(self.noise)})"


def _prior_data(writer: Writer, stem: str, values: Floats, about: str) -> str:
    return writer.data(stem, values, str(len(values)), about=f"{about}: {', '.join(f'{x:g}' for x in values)}")


def _half_t(value: Floats, df: float) -> Floats:
    return np.where(value > 0, -(df + 1) / 2 * np.log1p(value**2 / df), -np.inf)


def _log_chi_square_variance(df: float) -> float:
    """The trigamma function at df / 2, to within a few per cent."""
    return (2 / df) ** 2 + 2 / (df + 1)


def _log_half_t_mass(df: float) -> float:
    return log_beta(df / 2, 0.5) + math.log(df / 4) / 2


class Shrinkage(Parameter):
    """The slopes are normal about zero, with sds that follow from further results. Densities omit constants."""

    takes: tuple[str, ...]

    def __init__(self, slopes: Slopes, key: str, prior: Prior) -> None:
        self.slopes, self.arguments = slopes, Arguments(prior.call, self.takes, required=0)
        # A prior's true and false have been folded to numbers.
        self.noise = slopes.noise if self.arguments.whole("autoscale", 1, 0, 1) else None
        self.own = [scalar.name for scalar in slopes.scalars]
        self.suffix = f"_{slopes.tag}" if slopes.tag else ""
        super().__init__([*self.own, *self.read()], [key], None, slopes.scalars[0].rank)
        self.key = key
        self.accept(prior)

    def accept(self, prior: Prior) -> None:
        self.prior = prior

    def positive(self, name: str, default: float, below: float = math.inf) -> float:
        if not 0 < (value := self.arguments.number(name, default)) < below:
            raise self.arguments.wrong(name, "positive" if below == math.inf else f"between 0 and {below:g}")
        return value

    def each(self, word: str) -> list[str]:
        return [f"{word}{self.suffix}[{label}]" for label in self.slopes.labels]

    @abstractmethod
    def read(self) -> list[str]:
        """Checks the arguments, and names the further results."""

    @abstractmethod
    def draw_scales(self, rng: np.random.Generator, count: int) -> dict[str, Floats]: ...

    @abstractmethod
    def log_scales(self, values: Values) -> Floats: ...

    @abstractmethod
    def sds(self, values: Values, noise: Floats | float) -> Floats:
        """Gives each slope's prior sd, in an array of (slopes, draws)."""

    @abstractmethod
    def stan_sds(self, writer: Writer, size: str, noise: str) -> str: ...

    def needs(self) -> list[Parameter]:
        return [self.noise] if self.noise else []

    def note(self) -> str:
        return f"in units of {self.noise.name}" if self.noise else ""

    def draw(self, rng: np.random.Generator, count: int, values: Values) -> dict[str, Floats]:
        scales = self.draw_scales(rng, count)
        sds = self.sds(scales, values[self.noise.name] if self.noise else 1.0)
        return dict(zip(self.own, sds * rng.standard_normal(sds.shape), strict=True)) | scales

    def log_prior(self, values: Values) -> Floats:
        with np.errstate(all="ignore"):
            sds = self.sds(values, values[self.noise.name] if self.noise else 1.0)
            slopes = -np.log(sds) - (np.array([values[name] for name in self.own]) / sds) ** 2 / 2
            return np.nan_to_num(slopes.sum(axis=0) + self.log_scales(values), nan=-np.inf, neginf=-np.inf)

    def log_top_prior(self, values: Values) -> Numeric:
        return self.log_scales(values)

    def log_mass(self, draw: Values) -> float:
        """The slopes' part of it, to which each kind adds that of its scales."""
        return len(self.own) * math.log(math.tau) / 2

    def transforms(self, values: Values) -> list[Bijection]:
        """The slopes' map, before which each kind puts those of its scales."""
        slopes = Scaled(
            lambda at: np.column_stack([at[name] for name in self.own]),
            lambda at: self.sds(at, at[self.noise.name] if self.noise else 1.0).T,
            lambda found, _: (dict(zip(self.own, found.T, strict=True)), 0),
            values,
        )
        return [slopes]

    def stan(self, writer: Writer) -> str:
        return self.declare(writer, None)

    def declare(self, writer: Writer, information: Floats | None) -> str:
        """The name of the slopes' vector. `information` is the rough precision that the data give each.

        Without it they are non-centred.
        """
        size = writer.size("P_shrunk", len(self.own))
        sds = self.stan_sds(writer, size, writer.of(self.noise) if self.noise else "1")
        raw = writer.standard("b_raw", {size: len(self.own)})
        if information is None:
            vector = writer.define("transformed parameters", f"vector[{size}]", "b_shrunk", f"{sds} .* {raw}")
            writer.add("model", f"{raw} ~ std_normal();")
            writer.variances[raw] = 1
        else:
            vector, precision = (
                writer.name("b_shrunk"),
                self.slopes.weighted(writer, "b_information", information, size),
            )
            slots = {"b": vector, "ratio": writer.name("b_sd_ratio"), "information": f"({precision})"}
            writer.fragment("shrunk", self.own_key, P=size, sds=sds, z=raw, **slots)
        writer.results.update({name: (vector, (i,)) for i, name in enumerate(self.own)})
        writer.geometry |= Geometry.MISLEADING_MODE | Geometry.HEAVY_TAILS
        return vector


class Horseshoe(Shrinkage):
    """The regularised horseshoe (Piironen and Vehtari, 2017). hs_global is in units of its prior's scale."""

    takes = ("df", "scale_global", "df_global", "scale_slab", "df_slab", "par_ratio", "autoscale")

    def read(self) -> list[str]:
        self.df, self.df_global = self.positive("df", 1), self.positive("df_global", 1)
        self.scale_slab, self.df_slab = self.positive("scale_slab", 2), self.positive("df_slab", 4)
        self.scale_global = self.positive("scale_global", 1)
        if "par_ratio" in self.arguments:
            if "scale_global" in self.arguments:
                where = self.arguments.call.where
                raise InputError("par_ratio and scale_global both set the global scale", where, "Give one of them.")
            self.scale_global = self.positive("par_ratio", 1) / math.sqrt(self.slopes.rows)
        self.common, self.slab, self.local = f"hs_global{self.suffix}", f"hs_slab{self.suffix}", self.each("hs_local")
        return [self.common, self.slab, *self.local]

    def draw_scales(self, rng: np.random.Generator, count: int) -> dict[str, Floats]:
        return {
            self.common: np.abs(rng.standard_t(self.df_global, count)),
            self.slab: self.df_slab / rng.chisquare(self.df_slab, count),
        } | {name: np.abs(rng.standard_t(self.df, count)) for name in self.local}

    def log_scales(self, values: Values) -> Floats:
        half, slab = self.df_slab / 2, values[self.slab]
        local = sum(_half_t(values[name], self.df) for name in self.local)
        common = _half_t(values[self.common], self.df_global)
        return np.asarray(local + common - (half + 1) * np.log(slab) - half / slab)

    def log_mass(self, draw: Values) -> float:
        half, scales = self.df_slab / 2, len(self.own) * _log_half_t_mass(self.df) + _log_half_t_mass(self.df_global)
        return super().log_mass(draw) + scales + math.lgamma(half) - half * math.log(half)

    def transforms(self, values: Values) -> list[Bijection]:
        scales = (Interval(name, lambda _: (0, np.inf)) for name in (self.common, self.slab, *self.local))
        return [*scales, *super().transforms(values)]

    def sds(self, values: Values, noise: Floats | float) -> Floats:
        free = np.array([values[name] for name in self.local]) * values[self.common] * self.scale_global * noise
        return np.asarray(free / np.sqrt(1 + free**2 / (self.scale_slab**2 * values[self.slab])))

    def stan_sds(self, writer: Writer, size: str, noise: str) -> str:
        given = np.array([self.df, self.df_global, self.scale_global, self.df_slab, self.scale_slab], dtype=float)
        prior = _prior_data(writer, "hs_prior", given, "df, df_global, scale_global, df_slab, scale_slab")
        slots = {slot: writer.name(f"hs_{slot}") for slot in ("common", "slab", "local", "sds")}
        writer.fragment("horseshoe", P=size, prior=prior, noise=noise, **slots)
        writer.results.update({self.common: (slots["common"], ()), self.slab: (slots["slab"], ())})
        writer.results.update({name: (slots["local"], (i,)) for i, name in enumerate(self.local)})
        for slot, start in (("common", 1.0), ("slab", 1.0), ("local", np.ones(len(self.local)))):
            writer.start_at(slots[slot], start)
        writer.latent.append(slots["local"])
        # Those of the priors, since the rows say little of most scales.
        writer.variances[slots["slab"]] = _log_chi_square_variance(self.df_slab)
        for slot, df in (("common", self.df_global), ("local", self.df)):
            writer.variances[slots[slot]] = (_log_chi_square_variance(1) + _log_chi_square_variance(df)) / 4
        return slots["sds"]


class R2D2(Shrinkage):
    """A beta prior on R squared, shared among the slopes by a Dirichlet (Zhang et al., 2022)."""

    takes = ("mean_R2", "prec_R2", "cons_D2", "autoscale")

    def read(self) -> list[str]:
        mean, precision = self.positive("mean_R2", 0.5, below=1), self.positive("prec_R2", 2)
        self.shapes, self.concentration = (mean * precision, (1 - mean) * precision), self.positive("cons_D2", 0.5)
        self.r2, self.shares = f"R2D2_R2{self.suffix}", self.each("R2D2_phi")
        if len(self.shares) < 2:
            remedy = "Give the one slope a prior such as normal(0, 1)."
            raise InputError("R2D2() needs two slopes or more", self.arguments.call.where, remedy)
        return [self.r2, *self.shares]

    def draw_scales(self, rng: np.random.Generator, count: int) -> dict[str, Floats]:
        shares = rng.dirichlet(np.full(len(self.shares), self.concentration), count)
        return {self.r2: rng.beta(*self.shapes, count), **dict(zip(self.shares, shares.T, strict=True))}

    def log_scales(self, values: Values) -> Floats:
        r2, shares = values[self.r2], sum(np.log(values[name]) for name in self.shares)
        beta = (self.shapes[0] - 1) * np.log(r2) + (self.shapes[1] - 1) * np.log1p(-r2)
        return np.asarray(beta + (self.concentration - 1) * shares)

    def log_mass(self, draw: Values) -> float:
        return super().log_mass(draw) + log_beta(*self.shapes) + log_beta(*[self.concentration] * len(self.own))

    def transforms(self, values: Values) -> list[Bijection]:
        return [Interval(self.r2, lambda _: (0, 1)), LogRatios(self.shares), *super().transforms(values)]

    def sds(self, values: Values, noise: Floats | float) -> Floats:
        r2 = values[self.r2]
        return np.asarray(noise * np.sqrt(np.array([values[name] for name in self.shares]) * r2 / (1 - r2)))

    def stan_sds(self, writer: Writer, size: str, noise: str) -> str:
        given = np.array([*self.shapes, self.concentration], dtype=float)
        prior = _prior_data(writer, "R2D2_prior", given, "the beta's shapes, and the concentration")
        slots = {slot: writer.name(f"R2D2_{slot}") for slot in ("R2", "phi", "sds")}
        writer.fragment("r2d2", P=size, prior=prior, noise=noise, **slots)
        writer.results[self.r2] = (slots["R2"], ())
        writer.results.update({name: (slots["phi"], (i,)) for i, name in enumerate(self.shares)})
        writer.start_at(slots["R2"], 0.5)
        writer.start_at(slots["phi"], np.full(len(self.shares), 1 / len(self.shares)))
        return slots["sds"]


SHRINKAGE: dict[str, type[Shrinkage]] = {"horseshoe": Horseshoe, "R2D2": R2D2}
