"""Evaluating the statistic over the draws of a block, and over the rows of θ."""

import functools
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array, lax

from jshrink.risk.simulation.job import Job
from jshrink.risk.simulation.sampler import Draw, Sampler
from jshrink.structure.cost import widest
from jshrink.structure.layout import fuses, in_lanes, map_last
from jshrink.structure.products import change_in_products, size_of_products

#: The most numbers that one step of the statistic may compute at once.
_WORKSPACE = 2**24
#: Values of all rows are summarised together if a block has no more of them than this.
_TOGETHER = 2**17
#: The most numbers in one fused loop on a CPU.
_FUSED = 2**19


def evaluate(sampler: Sampler, row: Array, block: Draw, at_row: Any = ()) -> tuple[Array, Any, Any]:
    """For each draw along the last axis: the entries, and any weight and Stein control.

    If the block has products, ``at_row`` are those at X = θ.
    """
    job = sampler.job

    def at(draw: Draw) -> Any:
        x, theta, weight = sampler.point(row, draw)
        known = [a + b for a, b in zip(at_row, draw.products, strict=True)]
        return job.values(x, theta, known), weight, job.stein and job.stein(x, theta)

    leaves, weights, stein = map_draws(sampler, at, block)
    return end_to_end(leaves), weights, stein


def end_to_end(leaves: list[Array]) -> Array:
    """Leaves with a last axis in common, as one matrix."""
    return jnp.concatenate([leaf.reshape(-1, leaf.shape[-1]) for leaf in leaves])


def _width(job: Job) -> int:
    return max(job.d, *(widest(f.program.jaxpr) for f in (job.statistic, job.law) if f))


def map_draws(
    sampler: Sampler, f: Callable[[Draw], Any], block: Draw, differentiable: bool = False
) -> Any:
    """``f`` of each draw in a block, along the last axis."""
    at_once = max(1, _WORKSPACE // _width(sampler.job))
    if at_once < sampler.job.block_size:
        block = jax.tree.map(lambda a: jnp.moveaxis(a, sampler.axis, 0), block)
        results = lax.map(jax.checkpoint(f), block, batch_size=at_once)
        return jax.tree.map(lambda a: jnp.moveaxis(a, 0, -1), results)
    if sampler.axis and not differentiable:
        return map_last(f, block)
    if sampler.job.nested and not differentiable:
        f = functools.partial(in_lanes, f)
    return jax.vmap(f, sampler.axis, -1)(block)


def _rows_at_once(job: Job) -> int:
    """Many on an accelerator. On a CPU one, to stay in cache, unless all the steps fuse."""
    rows, numbers = len(job.theta), _width(job) * job.block_size
    if jax.default_backend() != "cpu":
        return max(1, min(_WORKSPACE // numbers, rows))
    simple = not (job.frugal or job.poles or job.law or job.stein) and together(job)
    most = _FUSED // numbers if simple and fuses(job.statistic.program.jaxpr) else 1
    return next((n for n in range(most, 1, -1) if rows % n == 0), 1)  # a remainder compiles again


def together(job: Job) -> bool:
    return len(job.theta) * job.block_size * job.entries <= _TOGETHER


def shares_products(job: Job) -> bool:
    """Whether the statistic begins with products that all rows can share."""
    if not job.normal or job.poles or len(job.theta) == 1:
        return False
    size = size_of_products(job.statistic.program, job.jumps)
    return 0 < size * max(job.block_size, len(job.theta)) <= _WORKSPACE


def with_products(sampler: Sampler, block: Draw) -> Draw:
    change = functools.partial(change_in_products, sampler.job.statistic)
    changes = map_last(change, block.noise) if sampler.axis else jax.vmap(change)(block.noise)
    return block._replace(products=changes)


def map_rows(job: Job, f: Callable[[Any], Any], rows: Any) -> Any:
    """``f`` of each row."""
    at_once = _rows_at_once(job)
    return lax.map(f, rows, batch_size=at_once if at_once > 1 else None)


def map_wanted_rows(job: Job, f: Callable[[Any], Any], rows: Any, order: Array, n: Array) -> Any:
    """``f`` of at least the first ``n`` rows in ``order``, and zeros for any others."""
    if not job.frugal or _rows_at_once(job) > 1:
        return map_rows(job, f, rows)

    def step(i: Array, results: Any) -> Any:
        r = order[i]
        result = f(jax.tree.map(lambda a: lax.dynamic_index_in_dim(a, r, 0, False), rows))
        return jax.tree.map(
            lambda a, b: lax.dynamic_update_index_in_dim(a, b, r, 0), results, result
        )

    like = jax.eval_shape(f, jax.tree.map(lambda a: a[0], rows))
    zeros = jax.tree.map(lambda a: jnp.zeros((len(order), *a.shape), a.dtype), like)
    return lax.fori_loop(jnp.int32(0), n, step, zeros)


def only_if(wanted: Array, f: Callable[[], Any]) -> Any:
    """``f()``, or else zeros."""
    f = jax.jit(f)  # so as to be traced once
    zeros = lambda: jax.tree.map(lambda a: jnp.zeros(a.shape, a.dtype), jax.eval_shape(f))
    return lax.cond(wanted, f, zeros)


def once(f: Callable[[], Any], index: Array) -> Any:
    """``f()``, kept in memory. XLA would compute it afresh inside each loop that reads it.

    That takes time, and if the loops round differently, x need not equal x.
    """
    return only_if(index >= 0, f)
