"""How much of the noise is lost when θ + noise is rounded to the dtype."""

from typing import Any

import numpy as np
from jax import Array

from jshrink.inputs import is_traced, namespace
from jshrink.risk.simulation.host import numpy_unless_traced

#: The widest gap between floating-point numbers, in standard deviations, that is simulated.
COARSEST = 0.25


def gaps(theta: Any, sigma: Any) -> Any:
    """A bound on the gap between floating-point numbers at each θ, in standard deviations."""
    xp = namespace(theta, sigma)
    sigma = xp.broadcast_to(sigma, theta.shape)
    return xp.abs(theta) * np.finfo(theta.dtype).eps / xp.where(sigma == 0, np.inf, sigma)


def grain(theta: Array, sigma: Array) -> Array:
    """The length of the vector of gaps."""
    return namespace(theta, sigma).linalg.norm(gaps(theta, sigma), axis=-1)


def blur(theta: Any, sigma: Any) -> Any:
    """For each row, how far rounding may move an estimate that is constant on paper.

    It is capped far below the noise; where θ is that large, `bias` takes over.
    """
    xp = namespace(theta, sigma)
    sigma = xp.broadcast_to(sigma, theta.shape[1:])
    reach = 4 * np.finfo(theta.dtype).eps * (xp.abs(theta) + 3 * sigma)
    return xp.minimum(reach, 1e-5 * sigma).max(-1) * len(sigma) ** 0.5


@numpy_unless_traced
def bias(theta: Array, sigma: Array) -> Array:
    """A bound on each row's bias, in standard deviations of the statistic; NaN if θ is too large.

    Rounding moves X by at most half a grain, and a shift of t standard deviations moves a mean by
    at most about t standard deviations of the statistic.
    """
    resolved = (gaps(theta, sigma) <= COARSEST).all(1)
    return namespace(theta, sigma).where(resolved, grain(theta, sigma) / 2, np.nan)


def check(theta: Any, sigma: Any) -> None:
    """Refuse a visible θ that is not finite, or that would swallow the noise."""
    if is_traced(theta):
        return
    theta = np.asarray(theta)
    if not np.isfinite(theta).all():
        raise ValueError(f"theta must be finite in {theta.dtype}, but holds a NaN or an infinity.")
    with np.errstate(over="ignore"):
        if not is_traced(sigma) and gaps(theta, np.asarray(sigma)).max() > COARSEST:
            raise ValueError(
                f"theta is so large against sigma that {theta.dtype} rounds the noise away. "
                "Centre the problem nearer to 0"
                + (", or use float64 (jax_enable_x64)." if theta.dtype == np.float32 else ".")
            )
