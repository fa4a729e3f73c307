"""What is kept of the values of the statistic."""

import operator
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jshrink.inputs import namespace
from jshrink.risk.simulation import controls, moments, probe
from jshrink.risk.simulation.host import numpy_unless_traced
from jshrink.risk.simulation.job import Job
from jshrink.risk.simulation.mapping import only_if
from jshrink.risk.simulation.moments import Moments


class Totals(NamedTuple):
    """A summary of some replicates, for each row."""

    moments: Moments
    #: About the range of single values.
    reach: Array
    #: What `probe.unusual` gives. Outside a probe, counting stops when there are enough.
    unusual: Any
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


class Row(NamedTuple):
    """How one row's values are to be summarised."""

    draws: Array
    coefficients: Any
    blur: Array
    probe: Any


def summarise_row(job: Job, row: Row, v: Array, given: Any, odds: Any, counting: Any) -> Totals:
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
    return Totals(summary, single.scale, only_if(counting, count_unusual), gaps, sums)
