"""Heavy tails that cannot be read from the function, judged from the draws.

They come from a user's sampler, or from growth at infinity, as in exp(x²). A generalised Pareto
law is fitted to the most extreme draws; its variance is infinite if its shape is ½ or more.
"""

import math

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jshrink.inputs import is_traced
from jshrink.risk.simulation.job import full_precision
from jshrink.risk.simulation.mapping import evaluate, map_rows
from jshrink.risk.simulation.plan import Plan

#: A tail is examined only if one replicate holds more than this share of the variance. When the
#: variance is infinite, the share stays far above it.
_SUSPECT = 0.01
#: The most draws examined, and the most numbers held.
_MOST_DRAWS, _MOST_NUMBERS = 2**16, 2**23


def if_suspect(plan: Plan, draws: int, stderr: Array, share: Array) -> Array:
    """The errors, made infinite where one replicate has a large ``share`` and the tail is heavy."""

    def examined() -> Array:
        return jnp.where((share > _SUSPECT) & are_heavy(plan, draws), jnp.inf, stderr)

    if is_traced(share):
        return lax.cond((share > _SUSPECT).any(), examined, lambda: stderr)
    return examined() if (np.asarray(share) > _SUSPECT).any() else stderr


def are_heavy(plan: Plan, draws: int) -> Array:
    """Whether the variance looks infinite, for each row and entry, in the first of the draws."""
    job = plan.sampler.job
    fitting = max(_MOST_NUMBERS // (len(job.theta) * job.entries), 256)
    examined = min(1 << (max(draws, 256) - 1).bit_length(), _MOST_DRAWS, fitting)
    return _are_heavy(plan, math.ceil(examined / job.block_size))


@jax.jit(static_argnames="blocks")
@full_precision()
def _are_heavy(plan: Plan, blocks: int) -> Array:
    sampler, job = plan.sampler, plan.sampler.job

    def values(index: Array) -> Array:
        block = sampler.block(index)

        def row(theta: Array) -> Array:
            v, weights, _ = evaluate(sampler, theta, block)
            return v if weights is None else v * weights[None]

        return map_rows(job, row, job.theta)

    v = jnp.moveaxis(lax.map(values, jnp.arange(blocks, dtype=np.int32)), 0, -2)
    v = v.reshape(-1, blocks * job.block_size)
    v -= v[:, :1]
    v = (v / jnp.abs(v).max(1, keepdims=True)).astype(np.float32)  # top_k is fast only in float32
    count = min(v.shape[1] // 5, int(4 * v.shape[1] ** 0.5))
    # Without the barrier, XLA merges the slices below into top_k and then has to sort everything.
    extremes = lax.optimization_barrier(lax.top_k(jnp.concatenate([v, -v]), count + 1))[0]
    heavy = jax.vmap(_is_heavy)(extremes[:, :-1] - extremes[:, -1:])
    return heavy.reshape(2, len(job.theta), job.entries).any(0)


def _is_heavy(excesses: Array) -> Array:
    """From excesses y in falling order, by profile likelihood in b = shape/scale.

    Given b, the best shape is the mean of log(1 + by). Ties with the threshold are left out.
    """
    n = jnp.sum(excesses > 0)
    y = excesses / excesses[n // 2]
    rates = np.geomspace(0.03, 30, 72, dtype=np.float32)
    shapes = lax.map(lambda b: jnp.log1p(b * y).sum() / n, rates)
    shape = shapes[jnp.argmax(jnp.log(rates / shapes) - shapes)]
    return (shape > 0.5) & (shape * shape * n > 12)  # beyond chance, if the true shape were 0
