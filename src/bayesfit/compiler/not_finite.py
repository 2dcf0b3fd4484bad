"""Says why a model has no finite density at any start."""

from __future__ import annotations

from collections.abc import Iterable

import numpy as np

from bayesfit.errors import InputError, listing
from bayesfit.formula.tree import names_in, show
from bayesfit.model.model import Model
from bayesfit.parameters.typical import typical_values
from bayesfit.terms.expression import Fault, Traceable
from bayesfit.terms.node import Node, Scope

REMEDY = "Give priors that keep it in range, such as T[0, ] on what must be positive, or set sampler.init."


def _first_fault(nodes: Iterable[Node], scope: Scope) -> Fault | None:
    """Looks at inputs first, so that the cause is named and not what follows from it."""
    for node in nodes:
        if not np.isfinite(scope.of(node)).all():
            found = _first_fault(node.inputs(), scope) or (node.fault(scope) if isinstance(node, Traceable) else None)
            if found:
                return found
    return None


def explain_not_finite(model: Model, known: dict[str, float]) -> InputError:
    table, rows = model.parameters, model.rows
    if all(parameter.prior.kind == "constant" for parameter in table.parameters):
        return InputError("every parameter is fixed, so there is nothing to fit", remedy="Use bayesfit simulate.")
    values = typical_values(table, known)
    scope = Scope(values, rows, 1, groups=())

    def at(names: list[str]) -> str:
        return listing(f"{name} = {values[name][0]:.4g}" for name in names)

    if fault := _first_fault((node for node in model.nodes if isinstance(node, Traceable)), scope):
        part, where = fault.part, fault.part.where
        text = where.text[where.start : where.end] if where else show(part)
        given = at([name for name in names_in(part) if name in table.names] or table.names)
        cause = f"the model fails at every start: {fault.words or f'{text} is not finite'} on {rows.place(fault.rows)}"
        columns = (name.strip("`") for name in names_in(part))
        numbers = {name: rows.column(name).numbers for name in columns if name in rows}
        zeros = [name for name, cells in numbers.items() if cells is not None and not cells[fault.rows].any()]
        if zeros:
            remedy = "The expression has no finite limit there. Change it, or leave those rows out with data.filter."
            return InputError(f"{cause}, where {zeros[0]} is 0", where, remedy)
        return InputError(f"{cause}, as at {given}", where, REMEDY)
    for likelihood in model.likelihoods:
        if (bad := ~np.isfinite(likelihood.log_density(scope)[0])).any():
            cause = f"{likelihood.name} is impossible at every start, as on {rows.place(bad)} at {at(table.names)}"
            return InputError(cause, likelihood.response.tree.where, REMEDY)
    return InputError(f"the model or its gradient is not finite at any start, such as {at(table.names)}", remedy=REMEDY)
