"""The ways to bind a spec to data, and to change either."""

from collections.abc import Mapping
from copy import copy
from dataclasses import replace
from typing import Any, Self, TypeVar

from bayeslin.errors import SpecError
from bayeslin.fitting.stages import Stage, Stages
from bayeslin.fitting.user_data import Binder, UserData
from bayeslin.fitting.verbs import Estimable
from bayeslin.objective import binding
from bayeslin.postfit import inference
from bayeslin.postfit.predict.linear_info import LinearInfo
from bayeslin.postfit.predict.model_info import ModelInfo
from bayeslin.postfit.predict.retained_rows import RetainedRows
from bayeslin.results.point_fit import PointFit
from bayeslin.results.posterior import Posterior
from bayeslin.samplers.base import Draws
from bayeslin.spec import Spec, separate_arrays

AnyFit = TypeVar("AnyFit", PointFit, Posterior)


class Declaration(Estimable):
    """The methods of `Model` that declare it, and that label a fit with what was declared."""

    @classmethod
    def from_arrays(cls, X: Any, y: Any, *, intercept: bool = True, **settings: Any) -> Self:
        """Make a model from a dense, sparse or Dask matrix, whose columns are x0, x1, ...

        Parameters
        ----------
        X, y
            The features, without a column of ones, and the response.
        intercept
            Whether to add an intercept.
        **settings
            As for `Model`, with an array wherever that takes a column's name.

        Returns
        -------
        Model
            The model, bound to the arrays.

        Examples
        --------
        >>> model = bl.Model.from_arrays([[0], [1], [2], [3]], [1, 3, 4, 8])
        >>> model.mle().coef.round(2).to_dict()
        {'Intercept': 0.7, 'x0': 2.2}
        """
        if "formula" in settings:
            raise SpecError("Arrays take no formula. For a frame, use Model(formula, data).")
        settings["intercept"] = intercept
        return cls.__new__(cls)._bind(binding.bind_arrays, (X, y), settings)

    @classmethod
    def from_pairs(
        cls, formula: str, items: Any, pairs: Any, *, likelihood: Any = "bernoulli", **settings: Any
    ) -> Self:
        """Make a model that ranks items from pairwise preferences. It has no intercept.

        Parameters
        ----------
        formula
            The items' features, such as ``"~ price + rating"``.
        items
            A frame with one row an item.
        pairs
            (winner, loser) index labels of `items`. Each pair is one row of the loss.
        likelihood
            "bernoulli" or "hinge".
        **settings
            As for `Model`. Weights are an array with one number a pair.

        Returns
        -------
        Model
            The model, whose predictions are the items' scores.

        Examples
        --------
        >>> items = pd.DataFrame({"price": [1, 2, 3]}, index=["a", "b", "c"])
        >>> pairs = [("a", "b"), ("b", "c"), ("a", "c"), ("c", "b")]
        >>> bl.Model.from_pairs("~ price", items, pairs).mle().coef.round(1).to_dict()
        {'price': -1.0}
        """
        settings |= {"formula": formula, "likelihood": likelihood}
        return cls.__new__(cls)._bind(binding.bind_pairs, (items, pairs), settings)

    @classmethod
    def from_spec(cls, spec: Spec | Mapping[str, Any], data: Any, **changes: Any) -> Self:
        """Bind a spec to data.

        Parameters
        ----------
        spec
            A `Spec`, or its dict.
        data
            A frame; ``(X, y)`` if the spec has no formula; ``(items, pairs)`` for a ranking.
        **changes
            Settings to override, such as the arrays that the spec does not hold.

        Returns
        -------
        Model
            The model.

        Examples
        --------
        >>> plant = bl.datasets.load("stackloss")
        >>> model = bl.Model.from_spec({"formula": "stack_loss ~ air_flow"}, plant)
        >>> model.spec.formula
        'stack_loss ~ air_flow'
        """
        settings = (spec if isinstance(spec, Spec) else Spec.from_dict(spec)).to_dict() | changes
        paired = isinstance(data, tuple) and len(data) == 2
        binder: Binder
        if settings.get("formula") is not None:
            binder = binding.bind_pairs if paired else binding.bind_frame
        elif paired:
            binder = binding.bind_arrays
        else:
            raise SpecError("The spec has no formula, so its data is a pair of arrays, (X, y).")
        return cls.__new__(cls)._bind(binder, data, settings)

    def _bind(self, binder: Binder, data: Any, settings: Mapping[str, Any]) -> Self:
        spec, arrays = separate_arrays(settings)
        return self._read(spec, UserData(binder, data, arrays))

    def _read(self, spec: Spec, source: UserData) -> Self:
        self._bound, self._source = source.bind(spec), source.snapshot()
        self._retained = RetainedRows.of(spec, self._bound.encoder, source.data, source.arrays)
        return self._declare(spec)

    def _declare(self, spec: Spec) -> Self:
        spec = spec._respelt(self._bound.prepared.groups)
        self._stages, self.spec = Stages(self._bound, spec, self._retained), spec
        return self

    @property
    def _info(self) -> LinearInfo:  # type: ignore[override]
        """What results need to know of the model."""
        return self._stages.info

    def replace(self, **changes: Any) -> Self:
        """Return the model with some settings changed.

        A change of `prior` or `prior_on` reuses the prepared data. Any other prepares the data
        again, or prepares ``data=`` if that is given.

        Parameters
        ----------
        **changes
            Any of `Model`'s settings, or ``data``.

        Returns
        -------
        Model
            A new model. This one is unchanged.

        Examples
        --------
        >>> plant = bl.datasets.load("stackloss")
        >>> model = bl.Model("stack_loss ~ air_flow", plant)
        >>> model.replace(likelihood="laplace").mle().coef.round(2).to_dict()
        {'Intercept': -43.0, 'air_flow': 1.0}
        """
        data = changes.pop("data", None)
        spec, arrays = separate_arrays(self.spec.to_dict() | changes)
        only_priors = data is None and changes.keys() <= {"prior", "prior_on"}
        if only_priors and binding.has_same_columns(self._bound, self.spec, spec):
            return copy(self)._declare(spec)
        if (spec.formula is None) != (self.spec.formula is None):
            raise SpecError(
                "replace() cannot turn a formula into arrays, or arrays into a formula."
            )
        if data is None:
            self._source.require_unedited(self.spec, self._bound)
        return copy(self)._read(spec, self._source.changed(spec, data, arrays))

    def _posterior(self, stage: Stage, drawn: Draws) -> Posterior:
        """Return the posterior that some draws of a stage's problem make."""
        draws = inference.widened(stage.info, stage.problem, drawn)
        fit = Posterior(stage.info, stage.problem, draws, _unwidened=drawn)
        return self._finished(fit, tuning=self._stages.tuning)

    def _finished(self, fit: AnyFit, **changes: Any) -> AnyFit:
        """Return a fit with its rows' labels, and any remark on how it fits them."""
        info: ModelInfo = fit._info
        sampling = self._bound.as_given is not None
        if fit._problem is not None and inference.has_fixed_variance(fit._problem.likelihood):
            remarks: list[str] = inference.overdispersion(
                fit._problem, info.layout, fit._vector, sampling
            )
            info = replace(info, remarks=(*info.remarks, *remarks))
        return replace(fit, _info=info, _used=self._bound.used, **changes)
