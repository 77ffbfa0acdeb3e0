"""The MLE and the MAP of a generative model, in closed form, with their standard errors."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from bayeslin._utils.threads import computing
from bayeslin.errors import NoEstimateError, listing
from bayeslin.generative.conjugates import Conjugate, Values
from bayeslin.generative.model_info import GenerativeInfo
from bayeslin.results.point_fit import PointFit
from bayeslin.solvers.covariance import Wald

_MOST_WALD = 2000  # Parameters. Their covariance is a dense matrix.


def exact(info: GenerativeInfo, kind: str, conjugates: Sequence[Conjugate]) -> PointFit:
    """Return the "MLE" or "MAP" that the conjugates' modes make up, or say where there is none."""
    with computing():
        modes = [conjugate.mode() for conjugate in conjugates]
    for conjugate, mode in zip(conjugates, modes, strict=True):
        if np.isnan(mode[0].sum()):
            labels = np.array(info.layout.labels, object)
            where = listing(labels[np.isnan(info.vectors(modes))])
            raise NoEstimateError(f"There is no {kind} for {where}: {conjugate.no_mode}.")
    return fit_at(info, kind, conjugates, modes)


def fit_at(
    info: GenerativeInfo, kind: str, conjugates: Sequence[Conjugate], values: list[Values]
) -> PointFit:
    """Describe one value of each conjugate's parameters as their mode."""
    with computing():
        logs = [at.log_densities(own) for at, own in zip(conjugates, values, strict=True)]
    loglik, log_prior = map(sum, zip(*logs, strict=True))
    return PointFit(
        _info=replace(info),  # The copy has its own cache of prediction rules.
        _problem=None,
        kind=kind,
        estimate=info.vectors(values),
        engine="closed form",
        loglik=loglik,
        objective=-loglik - (log_prior if kind == "MAP" else 0),
        optimality=0.0,
        criterion="objective gap",
        parameter_count=sum(conjugate.parameter_count for conjugate in conjugates),
        residual_se=None,
        notes=(),
        _uncertainty=partial(_wald, info, conjugates),
    )


def with_effective_errors(fit: PointFit, effective: Sequence[Conjugate]) -> PointFit:
    """Return a fit with the errors of the `effective` conjugates, if it has sampling weights."""
    if not effective:
        return fit
    assert isinstance(fit._info, GenerativeInfo)
    # Such weights give no likelihood, and so no AIC.
    return replace(fit, loglik=np.nan, _uncertainty=partial(_wald, fit._info, effective))


def _wald(info: GenerativeInfo, conjugates: Sequence[Conjugate]) -> Wald:
    """Return the inverse curvature at the mode, in which the parts are independent."""
    size = info.layout.size
    if size > _MOST_WALD:
        note = f"There are no standard errors for {size:,} parameters. sample().sd is exact."
        return Wald(None, note=note)
    with computing():
        roots = [conjugate.wald_root() for conjugate in conjugates]
    blocks = [np.zeros((len(root[0]), size)) for root in roots]
    for at, (part, root, block) in enumerate(zip(info.parts, roots, blocks, strict=True)):
        views = list(info.split(block))[at]
        for name, array in part.report(root).items():
            views[name][...] = array
    return Wald(np.vstack(blocks))
