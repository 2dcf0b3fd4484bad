"""Pydantic's findings as located messages in plain words."""

from __future__ import annotations

from typing import Any, get_args

from pydantic import ValidationError

from bayesfit.errors import InputError, Location, Mistakes, suggest
from bayesfit.spec import schema
from bayesfit.spec.schema import Section, Spec
from bayesfit.spec.yaml_text import KeyPath, Places

# Keys that users bring from R, and what to write here.
HABITS = {
    "iter": "Write sampler.warmup and sampler.draws: they count apart, and draws is per chain.",
    "iter_sampling": "Write sampler.draws.",
    "iter_warmup": "Write sampler.warmup.",
    "samples": "Write sampler.draws.",
    "tune": "Write sampler.warmup.",
    "control": "Put adapt_delta and max_treedepth directly under sampler.",
    "target_accept": "Write sampler.adapt_delta.",
    "backend": "Write sampler.engine.",
    "algorithm": "Write sampler.method.",
    "nl": "Write nonlinear: true.",
    "model": "Write formula, or segments for a change-point model.",
    "par_x": "Write along.",
    "subset": "Write data.filter.",
    "na.strings": "Write data.na.",
    "na_values": "Write data.na.",
    "na.action": "Write data.missing.",
    "file": "Write data.path for the data. Runs go where -o says.",
    "sample_prior": "Run bayesfit prior-predict.",
    "weights": "Put it in the formula: y | weights(w) ~ x.",
    "offset": "Put it in the formula: y ~ x + offset(z).",
}
PRIORS = "Give each prior a line of its own:\n  priors:\n    b: normal(0, 1)\n    sigma: exponential(1)"
WANTED = {
    "int": "a whole number",
    "float": "a number",
    "finite": "a finite number",
    "bool": "true or false",
    "string": "one value",
    "dict": "a set of keys with values",
    "model": "a set of keys with values",
    "list": "a list, such as [a, b]",
    "tuple": "a list, such as [4, 9, 200]",
}
LIMITS = {"gt": "above", "ge": "at least", "lt": "below", "le": "at most"}


def _section(path: KeyPath) -> type[Section]:
    names = [part for part in path if isinstance(part, str)]
    if names[:1] == ["mixture"]:
        return schema.FamilySpec if names[2:] else schema.ClassSpec
    if names[:2] == ["ode", "states"]:
        return schema.StateSpec
    sections: dict[str, type[Section]] = {
        "data": schema.DataSpec,
        "family": schema.FamilySpec,
        "ode": schema.OdeSpec,
        "sampler": schema.SamplerSpec,
    }
    return sections[names[0]] if names else Spec


def _unknown_key(path: KeyPath, where: Location) -> InputError:
    key = str(path[-1])
    homes = [name for name in ("data", "sampler", "family") if key in _section((name,)).model_fields]
    if key in HABITS:
        remedy = HABITS[key]
    elif key in Spec.model_fields:
        remedy = f'"{key}" belongs at the top level, without indentation.'
    elif homes:
        remedy = f'"{key}" belongs under {homes[0]}, indented.'
    else:
        remedy = suggest(key, list(_section(path[:-1]).model_fields), "The keys here are")
    return InputError(f'unknown key "{key}"', where, remedy)


def _explain(finding: Any, places: Places, file: str) -> InputError:
    path, kind, given = finding["loc"], finding["type"], finding["input"]
    if path[:2] == ("ode", "start"):
        return InputError("ode.start must be a time, or a time for each series", places.value(path[:2], file))
    if path[:2] == ("data", "na"):
        remedy = 'Write na: [-99, "."], or by column, na: {age: [999]}. Put "null" and "~" in quotes.'
        return InputError("data.na must be a list of codes", places.value(path[:2], file), remedy)
    short = (*path[:1], *path[2:]) if path not in places.keys and path[1:2] == (0,) else path
    name = ".".join(str(part) for part in path if isinstance(part, str))
    where = places.value(path, file)
    if kind == "extra_forbidden":
        return _unknown_key(path, places.keys.get(short, where))
    if kind == "missing" and isinstance(path[-1], str):
        about = _section(path[:-1]).model_fields[path[-1]].description or "Name the data file: data: heights.csv"
        return InputError(f"{name} is missing", places.keys.get(path[:-1], Location(file)), about)
    if given is None:
        return InputError(f"{name} has no value", places.keys.get(short, where), "Give it one, or remove it.")
    if kind == "literal_error":
        choices = get_args(_section(path[:-1]).model_fields[path[-1]].annotation)
        choices = get_args(choices[0]) or choices
        return InputError(f'{name} cannot be "{given}"', where, suggest(str(given), choices))
    for key, words in LIMITS.items():
        if key in finding.get("ctx", {}):
            return InputError(f"{name} must be {words} {finding['ctx'][key]:,}, not {given}", where)
    if path[:2] == ("sampler", "grid"):
        return InputError(f"{name} must be [low, high, points]", where, "As in sigma: [4, 9, 200].")
    if kind == "too_short":
        return InputError(f"{name} is empty", where, "Give it a value, or remove it.")
    remedy = PRIORS if path[0] == "priors" else ""
    if kind == "string_type" and not remedy:
        remedy = 'Put it in quotes if it holds ": " or starts with a bracket.'
    return InputError(f"{name} must be {WANTED.get(kind.split('_')[0], finding['msg'])}", where, remedy)


def validate(values: dict[str, Any], places: Places, file: str) -> Spec:
    try:
        spec = Spec.model_validate(values)
    except ValidationError as error:
        mistakes = Mistakes()
        findings = error.errors(include_url=False)
        misspelt = {f["loc"][:-1] for f in findings if f["type"] == "extra_forbidden"}
        mistakes.found = [
            _explain(finding, places, file)
            for finding in findings[: 2 * Mistakes.SHOWN]
            if not (finding["type"] == "missing" and finding["loc"][:-1] in misspelt)
        ]
        mistakes.found.sort(key=lambda found: (found.where.line or 0) if found.where else 0)
        mistakes.check()
        raise
    _check_combinations(spec, places, file)
    return spec


def _check_combinations(spec: Spec, places: Places, file: str) -> None:
    def refuse(cause: str, remedy: str, *path: str) -> None:
        raise InputError(cause, places.keys.get(path, Location(file)), remedy)

    if not spec.formula and not spec.segments:
        refuse("the spec has no model", "Add a formula, as in formula: height ~ weight", "formula")
    if spec.segments:
        for key in ("formula", "nonlinear", "ode", "mixture", "rescor"):
            if getattr(spec, key):
                refuse(f"{key} cannot be combined with segments", "Keep one of the two.", key)
    elif spec.along:
        refuse("along only applies to segments", "Remove it.", "along")
    if spec.sampler.grid and spec.sampler.method != "grid":
        refuse("sampler.grid only applies to method: grid", "Add method: grid, or remove it.", "sampler", "grid")
