"""The compiled loop over blocks of draws and rows of θ."""

import functools
import operator
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jshrink.inputs import namespace
from jshrink.risk.simulation import controls, moments, probe
from jshrink.risk.simulation.host import numpy_unless_traced
from jshrink.risk.simulation.job import Job, Span
from jshrink.risk.simulation.moments import Moments
from jshrink.risk.simulation.sampler import Draw, Sampler
from jshrink.structure.cost import widest
from jshrink.structure.layout import fuses, in_lanes, map_last
from jshrink.structure.products import change_in_products, products, size_of_products

#: The most numbers that one step of the statistic may compute at once.
_WORKSPACE = 2**24
#: Values of all rows are summarised together if a block has no more of them than this.
_TOGETHER = 2**17
#: The most numbers in one fused loop on a CPU.
_FUSED = 2**19

full_precision = functools.partial(jax.default_matmul_precision, "highest")


class Plan(NamedTuple):
    """A sampler, and what is taken from the values to lessen their variance."""

    sampler: Sampler
    #: Weights w have mean 1, so c + w·(value − c) has the mean of w·value. With c near that mean,
    #: it is free of the noise in w.
    centre: Array | None = None
    #: For each row, a bound on the bias that the poles add.
    bias: Array | None = None
    #: For each row, control variate and entry, the multiple of the control that is subtracted.
    coefficients: Any = None
    #: A `Probe`, unless the law is a user's.
    probe: Any = None


class Totals(NamedTuple):
    """A summary of some replicates, for each row."""

    moments: Moments
    #: About the range of single values.
    reach: Array
    #: What `probe.unusual` gives. Outside a probe, counting stops when there are enough.
    unusual: Array
    #: With strata, Σ |v − v′| over two draws of each replicate: how far single draws differ.
    gaps: Any = None
    #: With controls, the sums of products that their coefficients are fitted to.
    products: Any = None

    @classmethod
    def empty(cls, job: Job) -> "Totals":
        zero, k = job.zeros(), job.controls
        sums = np.zeros((len(zero), k, 1 + k + job.entries), job.dtype) if k else None
        gaps = zero if job.strata > 1 else None
        return cls(moments.empty(zero), zero, np.stack([zero, zero], 1), gaps, sums)


@numpy_unless_traced
def combine(a: Totals, b: Totals) -> Totals:
    """The summary of the replicates of both."""
    reach = namespace(a.reach).maximum(a.reach, b.reach)
    sums = jax.tree.map(operator.add, a[2:], b[2:])
    return Totals(moments.merge(a.moments, b.moments), reach, *sums)


def plan_for(job: Job) -> Plan:
    """All that is worked out before the first draw."""
    if job.poles or job.noise.cov is not None:
        return _plan(job)
    return Plan(Sampler(job, job.noise.sigma))


@jax.jit
@full_precision()
def _plan(job: Job) -> Plan:
    sampler = Sampler.of(job)
    if not job.poles:
        return Plan(sampler)
    # The same few draws for every key, so the centre adds no bias. Their median ignores the poles.
    count = np.clip(2**18 // job.d, 1, 33)
    z = np.random.default_rng(0).standard_normal((count, job.d)).astype(job.dtype)
    noise = jax.vmap(sampler.colour)(jnp.asarray(z))

    def centre(theta: Array) -> Array:
        v = end_to_end(jax.vmap(lambda e: job.values(theta + e, theta), 0, -1)(noise))
        median = jnp.sort(v)[:, count // 2]
        return jnp.where(jnp.isfinite(median), median, 0)

    return Plan(sampler, lax.map(centre, job.theta), jax.vmap(sampler.pole_bias)(job.theta))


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
    simple = not (job.frugal or job.poles or job.law or job.stein) and _together(job)
    most = _FUSED // numbers if simple and fuses(job.statistic.program.jaxpr) else 1
    return next((n for n in range(most, 1, -1) if rows % n == 0), 1)  # a remainder compiles again


def _together(job: Job) -> bool:
    return len(job.theta) * job.block_size * job.entries <= _TOGETHER


def _shares_products(job: Job) -> bool:
    """Whether the statistic begins with products that all rows can share."""
    if not job.normal or job.poles or len(job.theta) == 1:
        return False
    size = size_of_products(job.statistic.program)
    return 0 < size * max(job.block_size, len(job.theta)) <= _WORKSPACE


def _with_products(sampler: Sampler, block: Draw) -> Draw:
    change = functools.partial(change_in_products, sampler.job.statistic)
    changes = map_last(change, block.noise) if sampler.axis else jax.vmap(change)(block.noise)
    return block._replace(products=changes)


def map_rows(job: Job, f: Callable[[Any], Any], rows: Any) -> Any:
    """``f`` of each row."""
    at_once = _rows_at_once(job)
    return lax.map(f, rows, batch_size=at_once if at_once > 1 else None)


def _map_wanted_rows(job: Job, f: Callable[[Any], Any], rows: Any, order: Array, n: Array) -> Any:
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


def _only_if(wanted: Array, f: Callable[[], Any]) -> Any:
    """``f()``, or else zeros."""
    f = jax.jit(f)  # so as to be traced once
    zeros = lambda: jax.tree.map(lambda a: jnp.zeros(a.shape, a.dtype), jax.eval_shape(f))
    return lax.cond(wanted, f, zeros)


def _once(f: Callable[[], Any], index: Array) -> Any:
    """``f()``, kept in memory. XLA would compute it afresh inside each loop that reads it.

    That takes time, and if the loops round differently, x need not equal x.
    """
    return _only_if(index >= 0, f)


def _summarise_block(
    plan: Plan, index: Array, counts: Array, order: Array, at_rows: Any, counting: Any
) -> Totals:
    sampler, job = plan.sampler, plan.sampler.job
    probing = None if plan.probe is None else plan.probe.on
    block, odds = _once(lambda: sampler.probing_block(index, probing), index)
    length = None
    if job.controls:
        length = _once(lambda: controls.squared_length(job.noise, block.noise, sampler.axis), index)
    if at_rows:
        block = _with_products(sampler, block)

    def values(row: tuple[Array, Any, Any]) -> tuple[Array, Any]:
        theta, centre, at_row = row
        v, weights, stein = evaluate(sampler, theta, block, at_row)
        return v if weights is None else weights[None] * (v - centre[:, None]), stein

    def summarise(row: _Row, draws: Array, stein: Any) -> Totals:
        row = row._replace(probe=row.probe and row.probe._replace(on=probing))
        return _summarise_row(job, row, draws, (length, stein)[: job.controls], odds, counting)

    each_row = functools.partial(
        _map_wanted_rows, job, order=order, n=jnp.sum(counts > 0, dtype=np.int32)
    )
    rows = job.theta, plan.centre, at_rows
    settings = _Row(
        counts, plan.coefficients, job.blur, plan.probe and plan.probe._replace(on=None)
    )
    if _together(job):
        return jax.vmap(summarise)(settings, *each_row(jax.jit(values), rows))
    return each_row(jax.jit(lambda row: summarise(row[0], *values(row[1]))), (settings, rows))


class _Row(NamedTuple):
    """How one row's values are to be summarised."""

    draws: Array
    coefficients: Any
    blur: Array
    probe: Any


def _summarise_row(job: Job, row: _Row, v: Array, given: Any, odds: Any, counting: Any) -> Totals:
    """The summary of the values ``v``, whose draws have these ``given`` controls."""
    by_replicate = lambda v: v.reshape(*v.shape[:-1], job.replicates, job.strata)
    average = lambda v: by_replicate(v).mean(-1) if job.strata > 1 else v
    residuals = lambda v, c: controls.residuals(v, c, row.coefficients) if given else v

    def count_unusual() -> Array:
        # Whether a statistic has varied is not for its controls to say.
        seen = jnp.where(row.probe.on, residuals(v, given), v) if given else v
        return probe.unusual(seen, row.draws, odds, row.blur, row.probe)

    count, means, gaps, sums = row.draws // job.strata, average(v), None, None
    used = moments.first(count, job.replicates)[None]
    if job.strata > 1:
        gaps = jnp.where(used, abs(by_replicate(v)[..., 0] - by_replicate(v)[..., 1]), 0).sum(-1)
    if given:
        c = jnp.where(used, jnp.stack([average(c) for c in given]), 0)
        means = residuals(means, c)
        sums = controls.products(means, c)
    summary = moments.summarise(means, count)
    single = moments.summarise(residuals(v, given), row.draws) if job.strata > 1 else summary
    return Totals(summary, single.scale, _only_if(counting, count_unusual), gaps, sums)


@full_precision()
def loop(plan: Plan, span: Span, offset: Any = 0, stride: int = 1) -> Totals:
    """The summary of every ``stride``-th block of a span, from the one at ``offset``."""
    job, first = plan.sampler.job, span.start + offset
    order, at_rows = jnp.argsort(-span.stop), []
    if _shares_products(job):
        at_rows = jax.vmap(lambda row: products(job.statistic, row, row))(job.theta)

    def step(i: Array, total: Totals) -> Totals:
        index = first + i * stride
        counts = span.used(index, job.block_size)
        counting = jnp.any((total.unusual[:, 0] < probe.ENOUGH) & (counts > 0)[:, None])
        counting |= plan.probe is not None and plan.probe.on
        return combine(total, _summarise_block(plan, index, counts, order, at_rows, counting))

    steps = (span.stop.max() - first + stride - 1) // stride
    return lax.fori_loop(jnp.int32(0), steps, step, Totals.empty(job))
