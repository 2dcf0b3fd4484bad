"""The keys of a spec. YAML hands every value over as text, and these types say what it must be."""

from __future__ import annotations

from typing import Annotated, Any, Literal

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, WithJsonSchema, model_validator

MAX_SEED = 2**31 - 1  # the largest integer in Stan


def _as_list(value: Any) -> Any:
    return value if isinstance(value, list) else [value]


def _is_auto(value: Any) -> Any:
    return None if value == "auto" else value


def _on_off(value: Any) -> Any:
    words = {"true": "on", "auto": "on", "false": "off"}
    return words.get(str(value).lower(), value)


# These read `auto` as None, and tell the JSON schema that it is allowed.
IntOrAuto = BeforeValidator(_is_auto, int | Literal["auto"])
FloatOrAuto = BeforeValidator(_is_auto, float | Literal["auto"])
Written = Annotated[str, WithJsonSchema({"type": ["string", "number", "boolean"]})]
Lines = Annotated[list[str], BeforeValidator(_as_list, json_schema_input_type=str | list[str])]
Codes = Annotated[list[Written], BeforeValidator(_as_list, json_schema_input_type=Written | list[Written])]
Coding = Literal["treatment", "sum", "half", "helmert", "successive", "poly"]
Count = Annotated[Annotated[int, Field(ge=1, le=10**8)] | None, IntOrAuto]


class Section(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False, defer_build=True)

    @model_validator(mode="before")
    @classmethod
    def _without_empty_keys(cls, value: Any) -> Any:
        if isinstance(value, dict):
            return {k: v for k, v in value.items() if v is not None or k not in cls.model_fields}
        return value


class DataSpec(Section):
    path: str = Field(description="The data file, relative to the spec; - is standard input.")
    sheet: str | None = Field(default=None, description="The sheet of a workbook, by name or number.")
    separator: str | None = Field(default=None, description="The character between cells, if it is not evident.")
    decimal: Literal[".", ","] | None = Field(default=None, description="The decimal mark, if it is not evident.")
    dates: Literal["dmy", "mdy", "serial", "plain"] | None = Field(
        default=None, description="The order of day and month in dates, or whether 43915 is a spreadsheet's date."
    )
    encoding: str | None = Field(default=None, description="The text encoding, if it is not evident.")
    header: int | None = Field(default=None, ge=1, description="The line that holds the column names.")
    na: Codes | dict[str, Codes] | None = Field(
        default=None, description="Codes for missing values, for all columns or by column; [] says there are none."
    )
    summary_rows: Literal["error", "drop", "keep"] = Field(
        default="error", description="What to do with a row that looks like a total or a mean of the others."
    )
    filter: str | None = Field(default=None, description="Keep the rows where this holds, as in age >= 18.")
    missing: Literal["error", "drop"] = Field(default="error", description="What to do with incomplete rows.")
    head: int | None = Field(default=None, ge=1, description="Keep only this many rows.")
    derive: dict[str, Written] = Field(default={}, description="New columns, as expressions.")
    factors: dict[str, list[Written]] = Field(default={}, description="Levels in order; the first is the reference.")
    contrasts: Coding | dict[str, Coding] = Field(default={}, description="How factors are coded: all, or by name.")
    keep: Lines = Field(default=[], description="Columns to store with the run, though the model does not use them.")


class FamilySpec(Section):
    name: str = Field(description="The distribution of the response.")
    link: str | None = Field(default=None, description="The link of its mean.")


def _long_form(key: str, long_type: Any) -> BeforeValidator:
    return BeforeValidator(lambda value: {key: value} if isinstance(value, str) else value, str | long_type)


Family = Annotated[FamilySpec, _long_form("name", FamilySpec)]


class StateSpec(Section):
    rate: Written = Field(description="The state's derivative.")
    initial: Written = Field(description="Its value at the start.")


class OdeSpec(Section):
    time: str = Field(description="The column of times.")
    states: dict[str, StateSpec] = Field(min_length=1)
    start: Written | dict[str, float] | None = Field(
        default=None, description="The time at which the initial values hold; or that of each series, by its label."
    )
    by: str | None = Field(default=None, description="The column that separates the series.")
    solver: Literal["auto", "nonstiff", "stiff"] = "auto"
    tolerance: float = Field(default=1e-6, gt=0, lt=0.1, description="The solver's relative tolerance.")


class ClassSpec(Section):
    family: Family | None = None
    formula: Lines | None = None
    probs: list[Written] | None = Field(default=None, description="Fixed probabilities of the categories.")


class SamplerSpec(Section):
    method: Literal["auto", "nuts", "gibbs", "grid", "laplace", "importance", "pathfinder"] = "auto"
    engine: Literal["auto", "embedded", "cmdstan"] = "auto"
    seed: Annotated[Annotated[int, Field(ge=0, le=MAX_SEED)] | None, BeforeValidator(_is_auto)] = None
    chains: Count = None
    warmup: Annotated[Annotated[int, Field(ge=0, le=10**8)] | None, IntOrAuto] = None
    draws: Count = Field(default=None, description="Draws kept per chain.")
    thin: Count = None
    cores: Count = None
    adapt_delta: Annotated[Annotated[float, Field(gt=0, lt=1)] | None, FloatOrAuto] = None
    max_treedepth: Annotated[Annotated[int, Field(ge=1, le=20)] | None, IntOrAuto] = None
    metric: Literal["auto", "diag", "dense", "unit"] = "auto"
    init: dict[str, float] = Field(default={}, description="Starting values, by result name.")
    tuning: Annotated[Literal["on", "off"], BeforeValidator(_on_off, Literal["on", "off"] | bool)] = "on"
    grid: dict[str, tuple[float, float, int]] = Field(default={}, description="Per parameter: low, high, points.")


class Spec(Section):
    """A bayesfit model: data, family, formula, priors and sampler."""

    data: Annotated[DataSpec, _long_form("path", DataSpec)]
    family: Annotated[list[Family], BeforeValidator(_as_list, Family | list[Family])] = Field(
        [FamilySpec(name="gaussian")], min_length=1, description="One family, or one per response."
    )
    formula: Lines = Field(default=[], description="response ~ terms, and lines for other parameters.")
    nonlinear: bool = Field(default=False, description="Read the right side as an expression.")
    rescor: bool = Field(default=False, description="Correlate the residuals of Gaussian responses.")
    ode: OdeSpec | None = None
    mixture: dict[str, ClassSpec | None] = Field(default={}, description="Latent classes by name.")
    segments: Lines = Field(default=[], description="A change-point model, in place of formula.")
    along: str | None = Field(default=None, description="The axis of the change points.")
    priors: dict[str, Written] = Field(default={}, description="Priors in Stan's notation, by key.")
    sampler: SamplerSpec = Field(default_factory=lambda: SamplerSpec())
