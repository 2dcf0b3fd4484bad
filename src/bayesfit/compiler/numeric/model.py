"""A model whose rows depend on linear predictors and plain parameters alone, as arrays."""

from collections.abc import Sequence
from functools import cached_property
from typing import Any

import numpy as np

from bayesfit.arrays import Floats
from bayesfit.compiler.cases import RowTerms
from bayesfit.compiler.compiled import compile_model
from bayesfit.compiler.merged_rows import identical_rows
from bayesfit.compiler.numeric.row_density import CaseDensity, row_densities
from bayesfit.compiler.numeric.sparse_design import Inputs, Reach, SparseDesign
from bayesfit.compiler.numeric.structure import Structure
from bayesfit.compiler.numeric.unknowns import CoefficientPriors, Hyperparameters
from bayesfit.compiler.plan import PLAIN
from bayesfit.data.table import Table
from bayesfit.errors import BayesfitError
from bayesfit.formula.parse import template
from bayesfit.parameters.scalar import Scalar
from bayesfit.terms.latent import LatentGaussian
from bayesfit.terms.linear import Linear
from bayesfit.terms.node import Node, Scope, Value
from bayesfit.terms.predictor import Predictor


class NumericModel:
    """The rows' density is a function of a few inputs. Each is an offset plus `coefficients` and `latents`.

    Every value is on the scale of its prior. A bounded parameter enters as its free coordinate. In a Gaussian
    model, sigma is no input but the last of the `hyperparameters`.
    """

    def __init__(self, structure: Structure) -> None:
        model, latents = structure.model, structure.latents
        self._model, self.document, self.parameters = model, model.document, model.parameters
        self.is_gaussian, first = structure.is_gaussian, model.likelihoods[0]
        inputs = [first.inputs["mu"]] if self.is_gaussian else structure.inputs
        # Merged rows would each need their spread about the group's mean too.
        kept, counts = (None if self.is_gaussian else identical_rows(model)) or (np.arange(len(model.rows)), None)
        if latents:  # sorted by the largest, whose sums then need no copy
            order = np.argsort(latents[-1].terms[0].loading(model.rows).codes[kept], kind="stable")
            kept, counts = kept[order], None if counts is None else counts[order]
        rows = model.rows.take(kept) if latents or counts is not None else model.rows
        self.row_count, scope = len(rows), Scope({}, rows, 1)

        self.offsets = [self._offset(node, scope) for node in inputs]
        self.units = [node.units().spread or 1 if isinstance(node, Predictor) else 1 for node in inputs]
        self.latents = [self._design(latent, inputs, rows) for latent in latents]
        self.hyperparameters = [Hyperparameters(latent.hyperparameters) for latent in latents]
        self._place_coefficients(inputs, rows)
        self.cases: list[CaseDensity] = []
        for each in model.likelihoods if not self.is_gaussian else ():
            terms = RowTerms(rows, None if counts is None else counts.astype(float), each.inputs, each.weights)
            places = {name: inputs.index(node) for name, node in each.inputs.items() if not node.is_data}
            self.cases += [CaseDensity.of(terms, case, places) for case in terms.cases(each.density)]
        if self.is_gaussian:
            sigma = first.inputs["sigma"]
            assert isinstance(sigma, Value)
            self.hyperparameters.append(Hyperparameters([sigma.scalar]))
            self.response = first.response.evaluate(template(first.family.rough), rows)
            self.weights = model.weights_of(first)[kept]
            self.total_weight = self.weights.sum()
            self.inverse_weights = np.divide(1, self.weights, out=np.zeros(len(rows)), where=self.weights > 0)

    @staticmethod
    def _offset(node: Node, scope: Scope) -> Floats | None:
        offset = node.offset(scope) if isinstance(node, Predictor) else 0
        return np.atleast_2d(offset) if np.any(offset) else None

    @staticmethod
    def _design(latent: LatentGaussian, inputs: list[Node], rows: Table) -> SparseDesign:
        reaches, loadings = [], [term.loading(rows) for term in latent.terms]
        if not all(np.array_equal(each.codes, loadings[0].codes) for each in loadings):
            raise BayesfitError(f"a row has several levels of the {latent.about}")
        for term, loading in zip(latent.terms, loadings, strict=True):
            place, matrix = inputs.index(term.predictor), np.ascontiguousarray(loading.matrix.T)
            if latent.size == 1:
                reaches.append(Reach(place, loading.positions, matrix))
            else:
                columns = zip(loading.positions, matrix, strict=True)
                reaches += [Reach(place, [at], None if (column == 1).all() else column[None]) for at, column in columns]
        return SparseDesign(latent, latent.size, latent.width, loadings[0].codes if latent.size > 1 else None, reaches)

    def _place_coefficients(self, inputs: list[Node], rows: Table) -> None:
        scalars, reaches = list[Scalar](), list[Reach]()
        self._plain: dict[int, int] = {}  # by input that is one parameter: its place among the coefficients
        for place, node in enumerate(inputs):
            if isinstance(node, Value):
                self._plain[place] = len(scalars)
                reaches.append(Reach(place, [len(scalars)], None))
                scalars.append(node.scalar)
            for linear in (term for term in node.inputs() if isinstance(term, Linear)):
                matrix = np.ascontiguousarray(linear.matrix(rows).T) if linear.design.products else None
                reaches.append(Reach(place, list(range(len(scalars), len(scalars) + linear.width)), matrix))
                scalars += linear.scalars
        self.coefficients, self.priors = SparseDesign(None, 1, len(scalars), None, reaches), CoefficientPriors(scalars)
        # The places of the plain parameters, the intercepts and the first threshold.
        constant = {at for reach in reaches if reach.matrix is None for at in reach.positions}
        self.level_setting = [i for i, x in enumerate(scalars) if (i in constant or x.centring) and not x.above]

    @cached_property
    def code(self) -> str:
        """The plain Stan program, which states the same posterior."""
        return compile_model(self._model, PLAIN).code

    def with_offsets(self, inputs: Inputs) -> Inputs:
        return [a if b is None else b if a is None else a + b for a, b in zip(inputs, self.offsets, strict=True)]

    def bounded(self, inputs: Inputs) -> list[Floats]:
        """Gives the inputs as the density takes them, with each bounded parameter on its own scale."""
        found = [np.zeros((1, 1)) if each is None else each for each in inputs]
        for place, position in self._plain.items():
            if interval := self.priors.bounded.get(position):
                found[place] = interval.bound(found[place], {})[0][interval.name][:, None]
        return found

    def log_densities(self, inputs: Sequence[Floats]) -> Floats:
        """Gives each row's, less constants, from `bounded` inputs."""
        return row_densities(self.cases, inputs, (max(map(len, inputs)), self.row_count))

    def results(self, hyperparameters: Sequence[Floats], coefficients: Floats) -> dict[str, Any]:
        """Gives the population-level results from free coordinates, each with a row per draw."""
        found = dict(zip((s.name for s in self.priors.scalars), self.priors.bound(coefficients)[0].T, strict=True))
        for own, free in zip(self.hyperparameters, hyperparameters, strict=True):
            found |= own.bound(free)[0]
        return self.parameters.uncentred(found)
