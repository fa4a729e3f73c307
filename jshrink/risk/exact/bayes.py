"""Bayes risk under a normal prior, as an ordinary risk in the marginal model."""

import functools
from typing import Any

import numpy as np

from jshrink.inputs import Data, namespace
from jshrink.noise import Estimator, Noise
from jshrink.risk.exact.api import (
    as_dimension,
    as_real,
    bias_variance,
    coordinate_risk,
    prepare,
    risk,
)
from jshrink.structure.separable import is_affine, separable_of


def bayes_risk(
    estimator: Estimator,
    d: int,
    tau: Data,
    sigma: Data = 1.0,
    *,
    mean: Data = 0.0,
    cov: Data = None,
) -> Any:
    """The average of `risk` over θ ~ N(mean, τ²I) in dimension ``d``.

    With B = σ²/(σ² + τ²) the posterior mean is x − B(x − mean), so the Bayes risk is dBτ², plus
    B² times the risk of x + (δ(x) − x)/B at θ = mean when the variance is σ² + τ².

    Args:
        tau: The prior's standard deviation: a number, or one per coordinate.
        mean: The prior's mean: a number, or one per coordinate.

    >>> import jshrink as js
    >>> print(js.bayes_risk(js.james_stein, 10, tau=1.0).round(6))
    6.0
    """
    d = as_dimension(d)
    tau, mean = _per_coordinate(tau, "tau", d, 0), _per_coordinate(mean, "mean", d, -np.inf)
    xp = namespace(tau, mean, sigma, cov)
    (traced,), noise, _ = prepare([estimator], d, tau, sigma, cov)
    centre, rule = xp.broadcast_to(mean, (d,)), _told(estimator, noise)
    if is_affine(traced.program):  # δ − θ = (δ(mean) − mean) + L(X − θ) + (L − I)(θ − mean)
        spread = bias_variance(lambda x: rule(x) - x, centre, tau).variance
        return risk(estimator, centre, sigma, cov=cov) + spread
    if cov is not None and not separable_of(traced.program):
        # A radial rule needs uncorrelated noise: this raises, or gives NaN in compiled code.
        tau = tau + 0 * (risk(estimator, centre, cov=cov) ** -1.0)
    total = noise.sigma**2 + tau**2
    shrinkage = xp.where(total > 0, noise.sigma**2, 1) / xp.where(total > 0, total, 1)
    stretched = lambda x: x + (rule(x) - x) / shrinkage
    if shrinkage.ndim:
        excess = coordinate_risk(stretched, centre, total**0.5)
        return (shrinkage * (tau**2 + shrinkage * excess)).sum()
    return shrinkage * (d * tau**2 + shrinkage * risk(stretched, centre, total**0.5))


def _told(estimator: Estimator, noise: Noise) -> Estimator:
    return functools.partial(estimator, **noise.keywords(estimator))


def _per_coordinate(value: Data, name: str, d: int, least: float) -> Any:
    value = as_real(value, name, least)
    if value.shape not in ((), (d,)):
        raise ValueError(f"{name} has shape {value.shape}; pass one number, or {d} of them.")
    return value
