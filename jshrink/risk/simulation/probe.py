"""What a run has missed.

A run averages only values within its own range, so it is off by what the values beyond that range
add to the true mean. If they are rare and large, nothing in the run shows it. A probe measures it,
with a few weighted draws that go far out in the ways that usually make a rule misbehave.
"""

import math
from typing import Any, NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jshrink.inputs import namespace
from jshrink.risk.simulation import moments
from jshrink.risk.simulation.host import numpy_unless_traced

#: This many unusual values show how large such values can be.
ENOUGH = 64
#: The factor by which the noise along one axis is stretched.
_STRETCH = 3.0
#: Of eight draws in turn: two are stretched along θ and along (1, ..., 1), one is lengthened, one
#: is shortened, and four are stretched along one coordinate.
_TURNS = 8


class Probe(NamedTuple):
    """Whether the blocks are a probe's, and the range of values that the run before it saw."""

    on: Any
    #: For each row and entry, the mean, and how far from it the range reaches.
    centre: Any
    reach: Any
    #: For each row, the most weight that a draw may have. What a run of n draws missed has a chance
    #: below 3/n, so one lucky draw must not stand for more.
    heaviest: Any


@numpy_unless_traced
def axes_of(theta: Array) -> Array:
    """Two unit vectors: along the largest row of θ, and along (1, ..., 1)."""
    xp = namespace(theta)
    far = theta[xp.argmax(abs(theta).max(1))]
    axes = xp.stack([xp.where(far.any(), far / abs(far).max(), 1), xp.ones_like(far)])
    return axes / xp.sqrt(xp.sum(axes**2, 1, keepdims=True))


def widen(z: Array, serial: Array, axes: Array) -> tuple[Array, Array]:
    """One of a probe's draws, made of a standard normal one, and its weight."""
    d, turn = len(z), serial % _TURNS
    longer = math.sqrt(1 + 5 / math.sqrt(d) + 4 / d)  # ‖z‖ by over three standard deviations
    # The multiplier is a prime above any d, so the coordinates take turns, in a scattered order.
    chosen = (serial // _TURNS * 4 + turn) * np.uint32(2654435761 % d) % np.uint32(d)
    one = lax.iota(np.uint32, d) == jnp.where(turn >= 4, chosen, d)
    factor = jnp.where(turn == 2, longer, jnp.where(turn == 3, 1 / longer, 1)).astype(z.dtype)
    along = jnp.where(turn == np.arange(2, dtype=np.uint32), (_STRETCH - 1) * (axes @ z), 0)
    wide = jnp.where(one, _STRETCH, factor) * z + along @ axes

    def ratio(excess: Array, s: float, k: int = 1) -> Array:
        """N(0, s²) over N(0, 1), in k dimensions, where the squared length is k + ``excess``."""
        rate = (1 - 1 / s**2) / 2
        return jnp.exp(rate * excess + k * (rate - math.log(s)))

    excess = jnp.sum(wide**2 - 1)
    total = 4 * jnp.mean(ratio(wide**2 - 1, _STRETCH))
    total += jnp.sum(ratio((axes @ wide) ** 2 - 1, _STRETCH))
    return wide, _TURNS / (total + ratio(excess, longer, d) + ratio(excess, 1 / longer, d))


def unusual(values: Array, count: Array, weights: Any, blur: Array, probe: Any) -> Array:
    """For each entry: the number and the weighted distance of the first values out of range.

    Outside a probe the range is the median of the first three values, give or take rounding.
    """
    centre, dtype = moments.usual(values)[:, None], values.dtype
    reach = jnp.zeros_like(centre)
    if probe is not None:
        centre = jnp.where(probe.on, probe.centre[:, None], centre)
        reach = jnp.where(probe.on, probe.reach[:, None], 0)
        weights = jnp.minimum(weights, probe.heaviest)
    reach += blur * (blur + 2 * jnp.sqrt(abs(centre))) + 4 * np.finfo(dtype).eps * abs(centre)
    distance = abs(values - centre)
    out = (distance > reach) & (distance < np.inf) & moments.first(count, values.shape[-1])[None]
    return jnp.stack([out.sum(-1, dtype), jnp.where(out, distance * weights[None], 0).sum(-1)])
