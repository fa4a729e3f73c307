"""The compiled loop over blocks of draws and rows of θ."""

import functools
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jshrink.risk.simulation import controls, mapping, probe
from jshrink.risk.simulation.job import Span, full_precision
from jshrink.risk.simulation.plan import Plan
from jshrink.risk.simulation.totals import Row, Totals, combine, summarise_row
from jshrink.structure.products import products


def _summarise_block(
    plan: Plan, index: Array, counts: Array, order: Array, at_rows: Any, counting: Any
) -> Totals:
    sampler, job = plan.sampler, plan.sampler.job
    probing = None if plan.probe is None else plan.probe.on
    block, odds = mapping.once(lambda: sampler.probing_block(index, probing), index)
    length = None
    if job.controls:
        length = mapping.once(
            lambda: controls.squared_length(job.noise, block.noise, sampler.axis), index
        )
    if at_rows:
        block = mapping.with_products(sampler, block)

    def values(row: tuple[Array, Any, Any]) -> tuple[Array, Any]:
        theta, centre, at_row = row
        v, weights, stein = mapping.evaluate(sampler, theta, block, at_row)
        return v if weights is None else weights[None] * (v - centre[:, None]), stein

    def summarise(row: Row, draws: Array, stein: Any) -> Totals:
        row = row._replace(probe=row.probe and row.probe._replace(on=probing))
        return summarise_row(job, row, draws, (length, stein)[: job.controls], odds, counting)

    each_row = functools.partial(
        mapping.map_wanted_rows, job, order=order, n=jnp.sum(counts > 0, dtype=np.int32)
    )
    rows = job.theta, plan.centre, at_rows
    settings = Row(counts, plan.coefficients, job.blur, plan.probe and plan.probe._replace(on=None))
    if mapping.together(job):
        return jax.vmap(summarise)(settings, *each_row(jax.jit(values), rows))
    return each_row(jax.jit(lambda row: summarise(row[0], *values(row[1]))), (settings, rows))


@full_precision()
def loop(plan: Plan, span: Span, offset: Any = 0, stride: int = 1) -> Totals:
    """The summary of every ``stride``-th block of a span, from the one at ``offset``."""
    job, first = plan.sampler.job, span.start + offset
    order, at_rows = jnp.argsort(-span.stop), []
    if mapping.shares_products(job):
        at_rows = jax.vmap(lambda row: products(job.statistic, row, row))(job.theta)

    def step(i: Array, total: Totals) -> Totals:
        index = first + i * stride
        counts = span.used(index, job.block_size)
        counting = jnp.any((total.unusual[:, 0] < probe.ENOUGH) & (counts > 0)[:, None])
        counting |= plan.probe is not None and plan.probe.on
        return combine(total, _summarise_block(plan, index, counts, order, at_rows, counting))

    steps = (span.stop.max() - first + stride - 1) // stride
    return lax.fori_loop(jnp.int32(0), steps, step, Totals.empty(job))
