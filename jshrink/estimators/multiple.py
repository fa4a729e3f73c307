"""Shrinkage toward whichever of several targets the data favour."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jshrink.estimators.residual import checked, residual, stein_constant
from jshrink.inputs import Data, as_float, as_parameter, is_traced, namespace
from jshrink.numerics import divide, matmul, norm
from jshrink.targets import Subspace, as_target


def george(x: Data, targets: Any, sigma: Data = 1.0, weights: Data = None) -> Array:
    """George's estimator Σ ρ_k δ_k, where δ_k is the positive-part rule toward target k.

    Each δ_k is x + σ²∇log m_k(x), where m_k is exp(−S/2) up to S = c and (c/(eS))^(c/2) beyond,
    with the S and c of `james_stein`. Then ρ_k ∝ weights_k · m_k(x). A sum of superharmonic
    functions is superharmonic, so the estimator is minimax.

    Args:
        x: One observation, of shape (d,).
        targets: An array with one point in each row, or a list of numbers, points and subspaces.
        sigma: The standard deviation. Unequal ones act as in `radial`.
        weights: A prior weight for each target; equal by default. Each m_k is 1 on its target, so
            equal weights favour the larger subspaces.

    >>> import jshrink as js
    >>> print(js.george([10.5, 9.5, 10.0, 10.0], targets=[0, 10]).round(2))
    [10. 10. 10. 10.]

    George (1986), "Minimax multiple shrinkage estimation".
    """
    x, sigma, _ = checked(x, sigma)
    groups = _as_targets(targets, x)
    count = sum(1 if isinstance(group, Subspace) else len(group) for group in groups)
    if count == 0:
        raise ValueError("targets is empty; pass at least one.")
    weights = np.ones(count) if weights is None else as_float(weights, "weights")
    if weights.shape != (count,):
        raise ValueError(
            f"weights has shape {weights.shape}; pass one for each of {count} targets."
        )
    like, largest = jax.ShapeDtypeStruct((count,), x.dtype), float(jnp.finfo(x.dtype).max)
    weights = as_parameter(weights, like, "weights", (0, largest))
    if not is_traced(weights) and not weights.any():
        raise ValueError("weights must not all be 0.")
    return _george(x, sigma, groups, weights)


def _as_targets(targets: Any, x: Any) -> list[Any]:
    """In order: subspaces, and arrays with a row for each point."""
    how = "pass a list of numbers, points and subspaces, or an array with a point in each row"
    if isinstance(targets, list | tuple) and any(isinstance(t, Subspace) for t in targets):
        return [as_target(t, x) if isinstance(t, Subspace) else _points([t], x) for t in targets]
    if not isinstance(targets, list | tuple) and getattr(targets, "ndim", 0) == 0:
        raise TypeError(f"targets must hold several targets: {how}.")
    if len(targets) == len(x) and all(np.ndim(t) == 0 for t in targets):
        raise ValueError(
            f"targets could be one point or {len(x)} numbers; give each point in full."
        )
    return [_points(targets, x)]


def _points(points: Any, x: Any) -> Any:
    if isinstance(points, list | tuple):
        xp = namespace(points)
        rows = [xp.broadcast_to(as_parameter(point, x, "a target"), x.shape) for point in points]
        return xp.asarray(rows).reshape(-1, len(x))
    points = as_float(points, "targets")
    if points.ndim == 1:
        return _points(list(points), x)
    return as_parameter(points, jax.ShapeDtypeStruct((len(points), len(x)), x.dtype), "targets")


@jax.jit
def _george(x: Array, sigma: Array, groups: list[Any], weights: Array) -> Array:
    def toward(target: Any) -> tuple[Array, Array]:
        """log m, and σ²∇log m."""
        if (c := stein_constant(x, target)) is None:
            return jnp.zeros((), x.dtype), 0 * sigma * x  # NaN for a bad traced sigma
        u, scale = residual(x, sigma, target)
        length, cutoff = norm(u), jnp.sqrt(c) * scale
        outside = divide(cutoff, jnp.maximum(length, cutoff))  # min(1, √(c/S))
        inside = divide(jnp.minimum(length, cutoff), cutoff)  # min(1, √(S/c))
        least = jnp.finfo(x.dtype).tiny ** 0.5  # beyond this, the target moves x by nothing
        log_m = c * (jnp.log(jnp.maximum(outside, least)) - inside**2 / 2)
        return log_m, -(outside**2) * u

    def each(group: Any) -> Any:
        if isinstance(group, Subspace):
            return [part[None] for part in toward(group)]
        return jax.vmap(toward)(group)

    log_m, moves = map(jnp.concatenate, zip(*map(each, groups), strict=True))
    return x + matmul(jax.nn.softmax(jnp.log(weights) + log_m), moves)
