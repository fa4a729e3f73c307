"""The mean of a stream of values and its standard error, accurate in float32.

Summaries of disjoint sets of draws merge in any order (Chan, Golub and LeVeque's update), so
blocks, threads and devices all combine in the same way.
"""

from typing import NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jshrink.inputs import namespace

#: An event that no draw hit has a standard error of this over n, by the rule of three.
THREE = 2.4**0.5


class Wide(NamedTuple):
    """A number held as ``high + low``, which doubles the digits of its dtype."""

    high: Array
    low: Array

    def plus(self, term: Array) -> "Wide":
        """The sum, with its rounding error kept in ``low`` (Knuth's two-sum)."""
        term = term + self.low
        total = self.high + term
        taken = total - self.high
        return Wide(total, (self.high - (total - taken)) + (term - taken))


class Moments(NamedTuple):
    """A summary of some values v, elementwise."""

    size: Wide
    mean: Wide
    scale: Array  # about the largest |v − mean|; it keeps the powers below in range
    squares: Wide  # Σ ((v − mean) / scale)²
    cubes: Array  # Σ ((v − mean) / scale)³
    nonfinite: Array  # the sum of the values that are infinite or NaN


def empty(zero: Array) -> Moments:
    """The summary of no values."""
    return Moments(Wide(zero, zero), Wide(zero, zero), zero, Wide(zero, zero), zero, zero)


def first(count: Array, size: int) -> Array:
    """Whether each of ``size`` places, along a new last axis, is among the first ``count``."""
    # A table that falls, since XLA would compute a rising one in 64 bits inside each loop.
    left = (np if size <= 2**14 else jnp).arange(size, 0, -1, dtype=np.int32)
    return jnp.expand_dims(left, range(count.ndim)) > size - count[..., None]


def usual(values: Array) -> Array:
    """The median of the first three values along the last axis, if there are three."""
    a, b, c = (values[..., i % values.shape[-1]] for i in range(3))
    return jnp.clip(a, jnp.minimum(b, c), jnp.maximum(b, c))


def summarise(values: Array, count: Array) -> Moments:
    """The summary of the first ``count`` values along the last axis."""
    pivot = jnp.where(jnp.isfinite(usual(values)), usual(values), 0)
    count = jnp.broadcast_to(count, pivot.shape)
    deviations = jnp.where(first(count, values.shape[-1]), values - pivot[..., None], 0)
    scale = _largest(jnp.abs(deviations))
    u = deviations * (1 / _positive(scale))[..., None]
    total, s2, s3 = deviations.sum(-1), (u * u).sum(-1), (u * u * u).sum(-1)
    n, zero = count.astype(pivot.dtype), jnp.zeros_like(pivot)
    shift = total / jnp.maximum(n, 1)
    m = shift / _positive(scale)
    finite = jnp.isfinite(total)
    return Moments(
        size=Wide(n, zero),
        mean=Wide(pivot, zero).plus(jnp.where(finite, shift, 0)),
        scale=scale,
        squares=Wide(s2 - n * m**2, zero),
        cubes=s3 - 3 * m * s2 + 2 * n * m**3,
        nonfinite=jnp.where(finite, 0, total),
    )


def merge(a: Moments, b: Moments) -> Moments:
    """The summary of the values of both."""
    xp = namespace(a.scale, b.scale)
    count = a.size.plus(b.size.high).plus(b.size.low)
    share_a, share_b = (side.size.high / _positive(count.high) for side in (a, b))
    start = Wide(*(xp.where(share_a > 0, x, y) for x, y in zip(a.mean, b.mean, strict=True)))
    gap = xp.where(share_b > 0, (b.mean.high - start.high) + (b.mean.low - start.low), 0)
    scale = xp.maximum(xp.maximum(a.scale, b.scale), xp.abs(gap))
    # On a GPU s/s can fall short of 1, which would shrink the squares at every merge.
    unit_a, unit_b = (xp.where(s == scale, 1, s / _positive(scale)) for s in (a.scale, b.scale))
    delta = gap / _positive(scale)
    squares_a = Wide(a.squares.high * unit_a**2, a.squares.low * unit_a**2)
    squares_b = b.squares.high * unit_b**2
    between = delta**2 * share_a * b.size.high
    skew = between * (share_a - share_b) + 3 * (share_a * squares_b - share_b * squares_a.high)
    return Moments(
        size=count,
        mean=start.plus(gap * share_b),
        scale=scale,
        squares=squares_a.plus(squares_b + between),
        cubes=a.cubes * unit_a**3 + b.cubes * unit_b**3 + delta * skew,
        nonfinite=a.nonfinite + b.nonfinite,
    )


def mean(moments: Moments) -> Array:
    """The mean; infinite or NaN if any value was."""
    return moments.mean.high + moments.nonfinite


def deviation(moments: Moments) -> Array:
    """The standard deviation of the values."""
    return moments.scale * namespace(moments.scale).sqrt(moments.squares.high / moments.size.high)


def standard_error(moments: Moments, least: Array) -> Array:
    """s/√n, widened so that ±1.96 of it still covers 95% with few draws or skewed values.

    The Edgeworth expansion of Student's t calls for (3.4 + 2.2·skewness²)/n more variance.
    For an event that k draws hit this gives √(k + 2.4)/n, where 2.4 in place of 2.2 makes k = 0
    the rule of three. The skewness so acts as one more value, at ``least`` this far out.
    """
    xp = namespace(moments.scale)
    n, squares = moments.size.high, moments.squares.high
    step = THREE * xp.abs(moments.cubes) / _positive(squares) * moments.scale
    spread = xp.hypot(moments.scale * xp.sqrt(squares), xp.maximum(step, least))
    return xp.where(n > 3.4, spread / xp.sqrt(n) / xp.sqrt(n - 3.4), xp.inf)


def _largest(sizes: Array) -> Array:
    """The maximum along the last axis, taken on the bits, which XLA can vectorise."""
    bits = lax.bitcast_convert_type(sizes, f"int{8 * sizes.dtype.itemsize}")
    return lax.bitcast_convert_type(bits.max(-1), sizes.dtype)


def _positive(length: Array) -> Array:
    """A divisor that turns 0/0 into 0."""
    return namespace(length).maximum(length, np.finfo(length.dtype).tiny)
