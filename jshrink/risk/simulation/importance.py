"""Importance draws near poles, where a statistic would otherwise have infinite variance.

Everything here is in units of the noise, X = θ + Lz. A pole of order α lies on a subspace of
codimension k. A fifth of the draws are moved, at right angles to it, to a distance r with
P(r > t) = exp(−tᵃ) and a ≤ k − α. Their density then grows at least as fast as the statistic, so
statistic × (normal density / mixture density) is bounded there. A pole may be one
such subspace for each block of x, and then each moved draw goes to one of them.
"""

import functools
import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.scipy.special import logsumexp
from scipy.special import gammaln

from jshrink.inputs import is_traced, namespace
from jshrink.risk.simulation.host import numpy_unless_traced
from jshrink.risk.simulation.job import full_precision
from jshrink.structure.blocks import poles_by_block
from jshrink.structure.poles import Pole, find_poles
from jshrink.structure.program import Traced, trace

SHARE = 0.2
#: The most poles, and the most entries in the matrix that defines one, that draws are aimed at.
_MOST_POLES, _MOST_ENTRIES = 16, 2**22


def triage(statistic: Traced, x: Any, can_aim: bool) -> tuple[tuple[Pole, ...], tuple[int, ...]]:
    """The poles to aim draws at, and the leaves whose variance is infinite even so."""
    strong = [pole for pole in poles_by_block(statistic) if 4 * pole.order >= pole.codimension]
    aimed = tuple(pole for pole in strong if can_aim and _can_aim(pole, statistic, x))
    aimed = aimed if len(aimed) <= _MOST_POLES else ()
    wild = [pole for pole in strong if pole not in aimed and 2 * pole.order >= pole.codimension]
    leaves = range(statistic.program.out_tree.num_leaves)
    if not wild or len(leaves) == 1:
        return aimed, (0,) * bool(wild)

    def is_heavy(i: int) -> bool:
        alone = trace(functools.partial(_leaf, i), x, x, statistic=statistic)
        return any(2 * pole.order >= pole.codimension for pole in find_poles(alone))

    return aimed, tuple(filter(is_heavy, leaves))


def _leaf(i: int, x: Array, theta: Array, statistic: Traced) -> Array:
    return jax.tree.leaves(statistic(x, theta))[i]


def _can_aim(pole: Pole, statistic: Traced, x: Any) -> bool:
    if pole.residual is None or pole.order >= pole.codimension:
        return False
    return _entries(pole.residual, statistic.program, x) <= _MOST_ENTRIES


@functools.lru_cache(maxsize=512)
def _entries(residual: Any, program: Any, x: Any) -> int:
    return x.size * jax.eval_shape(residual, program.parameter_avals, x, x).size


class Aim(NamedTuple):
    """The geometry of one pole. Each field has a first axis for the blocks."""

    #: Takes the pole's residual at x to the shortest z that leads from the pole to x.
    inverse: Array
    #: Takes the residual to a short vector with the length of that z.
    gauge: Array
    #: Takes z to the change that it makes in the residual.
    slope: Array
    codimension: Array
    #: The a in P(r > t) = exp(−tᵃ). It is not positive if the mean is infinite.
    power: Array

    def distance(self, residual: Array) -> Array:
        return _length(jnp.einsum("bij,bj->bi", self.gauge, residual))


@numpy_unless_traced
@full_precision()
def aim(order: Any, plain: Array, slope: Array) -> Aim:
    """The geometry of a pole whose residual has these derivatives in x and in z."""
    xp = namespace(slope)
    fixed = lax.stop_gradient if is_traced(slope) else np.asarray
    slope = xp.nan_to_num(slope)
    # Divide out each row's noise level, lest unequal variances look like a loss of rank.
    level = fixed(abs(slope).max(2) / abs(plain).max(2))
    level = xp.where(level > 0, level, 1)
    cutoff = 10 * max(slope.shape[1:]) * float(np.finfo(slope.dtype).eps)
    inverse = xp.linalg.pinv(slope / level[..., None], rtol=cutoff) / level[:, None]
    square = inverse.shape[1] <= inverse.shape[2]
    gauge = inverse if square else xp.linalg.qr(fixed(inverse))[0].mT @ inverse
    k = xp.round(xp.sum(inverse * slope.mT, (1, 2)))
    return Aim(inverse, gauge, slope, k, xp.minimum(k - order, 2))


def move(
    z: Array, uniforms: Array, aims: Sequence[Aim], residuals: Sequence[Array], least: Array
) -> Array:
    """A draw from the mixture, made of a normal draw at which the poles have these ``residuals``.

    No draw comes nearer than ``least``, where rounding could land it on the pole.
    """
    moved = z
    for i, (pole, residual) in enumerate(zip(aims, residuals, strict=True)):
        chosen = jnp.floor((uniforms[0] * (len(aims) / SHARE) - i) * len(residual))
        across = pole.slope @ z
        r = jnp.maximum((-jnp.log(uniforms[1])) ** (1 / _usable(pole.power)), least)
        step = (r / pole.distance(across))[:, None] * across - residual
        step = jnp.where((chosen == jnp.arange(len(step), dtype=z.dtype))[:, None], step, 0)
        moved += jnp.einsum("bij,bj->i", pole.inverse, step)
    return moved


def weight(z: Array, aims: Sequence[Aim], residuals: Sequence[Array]) -> Array:
    """The normal density over the mixture density, at a draw with these ``residuals``."""
    terms = [jnp.full(1, math.log(1 - SHARE), z.dtype)]
    for pole, residual in zip(aims, residuals, strict=True):
        k, a, r = jnp.maximum(pole.codimension, 1), _usable(pole.power), pole.distance(residual)
        half = np.arange(1, min(pole.slope.shape[1:]) + 1) / 2
        areas = math.log(2) + half * math.log(math.pi) - gammaln(half)  # a table compiles sooner
        log_sphere = jnp.asarray(areas, z.dtype).at[k.astype(np.int32) - 1].get(mode="clip")
        log_near = jnp.log(a) + (a - k) * jnp.log(r) - r**a - log_sphere
        log_normal = -(pole.distance(pole.slope @ z) ** 2) / 2 - k / 2 * math.log(2 * math.pi)
        log_ratio = jnp.where(pole.codimension > 0, log_near - log_normal, 0)
        terms.append(math.log(SHARE / len(aims) / len(r)) + log_ratio)
    return jnp.exp(-logsumexp(jnp.concatenate(terms)))


def _length(v: Array) -> Array:
    return jnp.sqrt(jnp.maximum(jnp.sum(v * v, -1), jnp.finfo(v.dtype).tiny))


def _usable(power: Array) -> Array:
    return jnp.where(power > 0, power, 1)
