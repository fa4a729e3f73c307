"""Control variates: quantities with mean 0 that move with the loss, and are subtracted from it.

With e = X − θ they are ‖e‖² − tr Σ and, by Stein's identity, (δ − θ)·e − tr(Σ ∂δ/∂x). Their
coefficients are fitted to a pilot run, so they add no bias.
"""

from typing import Any

import jax
import jax.numpy as jnp
from jax import Array

from jshrink.calculus.sure import differentiable, scaled_noise
from jshrink.inputs import namespace
from jshrink.noise import Noise
from jshrink.structure.extent import extents, is_smooth
from jshrink.structure.jacobian import plan_of, value_and_trace
from jshrink.structure.layout import map_last
from jshrink.structure.program import Traced, trace
from jshrink.structure.regularity import Verdict, stein_verdict

#: The most passes through the linearised rule that a divergence may take.
_CHEAP = 2
#: The widest range of slopes. A steeper rule could hide its divergence in a spike that no draw
#: hits, and the control would then seem to have a mean other than 0.
_STEEPEST = 8
#: A control that is nearly 0, or nearly the other one, gets a small coefficient.
_RIDGE = 1e-3


def squared_length(noise: Noise, errors: Array, axis: int) -> Array:
    """‖e‖² − tr Σ for each draw along ``axis``, in units of the largest variance."""

    def at(error: Array) -> Array:
        unit, variances = scaled_noise(Noise(noise.sigma), error)
        return jnp.sum((error / unit) ** 2 - variances)

    return map_last(at, errors) if axis else jax.vmap(at)(errors)


def stein_control(estimator: Traced, x: Any, noise: Noise) -> Traced | None:
    """Stein's control, if the identity holds, the divergence is cheap and the slopes are gentle.

    At a kink the divergence jumps, and the control would cost more time than it saves.
    """
    if not is_smooth(estimator) or stein_verdict(estimator) != Verdict():
        return None
    rule = differentiable(Verdict(), estimator)
    plan = plan_of(rule.program, noise.cov is not None)
    if plan.linear is None or plan.cost > _CHEAP:
        return None
    if not max(extents(trace(_slopes, x, rule=rule))) <= _STEEPEST:
        return None
    return trace(_stein, x, x, rule=rule, noise=noise)


def _slopes(x: Array, rule: Traced) -> tuple[Array, Array]:
    """The row sums of the Jacobian, and the mean of its diagonal."""
    _, sums = jax.jvp(rule, [x], [jnp.ones_like(x)])
    return sums, value_and_trace(rule.program, rule.parameters, x)[1] / len(x)


def _stein(x: Array, theta: Array, rule: Traced, noise: Noise) -> Array:
    unit, weights = scaled_noise(noise, x)
    estimate, spread = value_and_trace(rule.program, rule.parameters, x, weights)
    control = jnp.sum((estimate - theta) * (x - theta)) / unit / unit - spread
    return control.astype(x.dtype)


def residuals(values: Array, controls: Array, coefficients: Array) -> Array:
    """The values, less the controls. One with a coefficient of 0 cannot pass on a NaN."""
    for control, coefficient in zip(controls, coefficients, strict=True):
        values -= jnp.where(coefficient[:, None] == 0, 0, coefficient[:, None] * control[None])
    return values


def products(values: Array, controls: Array) -> Array:
    """Σ c·(1, c, v) over the last axis, for each control c."""
    table = jnp.concatenate([jnp.ones_like(controls[:1]), controls, values])
    return jnp.sum(controls[:, None] * table[None], axis=-1)


def fit(sums: Array, n: Array, mean: Array, deviation: Array) -> tuple[Array, Array]:
    """Each row's least-squares coefficients, and the share of each variance that they will remove.

    ``sums`` are the `products` of n replicates, whose values have this mean and deviation.
    """
    xp, k = namespace(sums), sums.shape[1]
    moments = xp.moveaxis(sums, 1, 0) / n[None]
    centre = moments[..., :1]
    among = lambda i, j: moments[i, :, 1 + j, None] - centre[i] * centre[j]
    across = (moments[..., 1 + k :] - centre * mean[None]) / deviation[None]
    ridge = _RIDGE * among(0, 0)
    a, b, c = among(0, 0) + ridge, among(0, k - 1), among(k - 1, k - 1) + ridge
    if k == 1:
        slopes = across / a[None]
    else:
        slopes = xp.stack([c * across[0] - b * across[1], a * across[1] - b * across[0]])
        slopes /= (a * c - b * b)[None]
    # What is left on fresh draws exceeds what is left on those that were fitted.
    left = xp.maximum(1 - xp.sum(slopes * across, 0), _RIDGE)
    left *= (n - 1) / (n - 1 - k) * (n - 2) / (n - 2 - k)
    helps = (left < 1) & xp.isfinite(slopes).all(0)  # not so if the values are all equal
    coefficients = xp.where(helps[None], slopes * deviation[None], 0)
    return xp.moveaxis(coefficients, 0, 1), xp.where(helps, 1 - left, 0)
