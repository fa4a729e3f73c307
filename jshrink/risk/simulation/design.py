"""From a statistic to a job: what can be read from it, and how to draw."""

import dataclasses
from collections.abc import Sequence
from typing import Any, NamedTuple

import jax
import numpy as np
from jax import Array

from jshrink.inputs import is_traced, namespace
from jshrink.noise import Noise
from jshrink.risk.simulation import (
    controls,
    importance,
    meshes,
    probe,
    radial,
    rounding,
    stopping,
    tails,
)
from jshrink.risk.simulation.errors import Known
from jshrink.risk.simulation.gradients import differentiable
from jshrink.risk.simulation.job import Job
from jshrink.risk.simulation.plan import Plan, plan_for
from jshrink.structure.extent import extents, grows_fast, is_smooth
from jshrink.structure.program import Traced
from jshrink.structure.regularity import jump_fault
from jshrink.structure.sharing import shared

#: Bytes of noise in a block: little enough for a CPU's cache, and enough to fill an accelerator.
CPU_BLOCK, ACCELERATOR_BLOCK = 2**16, 2**22
#: The most draws, and the most numbers, in a replicate.
STRATA, _REPLICATE = 64, 2**18
#: Products with a matrix of this many entries are fast only for at least this many draws.
_LARGE_MATRIX, _MATRIX_DRAWS = 2**16, 256
#: A block needs this many draws to show which of them are unusual.
_TO_COMPARE = 4
_MOST_BLOCKS = 2**30


class Request(NamedTuple):
    """The checked arguments that all the public functions share."""

    stream: Array
    #: Of shape (n, d).
    theta: Any
    noise: Noise
    law: Traced | None
    mesh: Any
    #: The most draws.
    draws: int
    target: Any
    #: The shape and dtype of X.
    x: jax.ShapeDtypeStruct
    #: Whether θ was given as one vector.
    single: bool
    #: Whether the sampler draws θ as well as X.
    prior: bool


def solve(
    request: Request,
    statistic: Traced,
    thrifty: bool = False,
    estimators: Sequence[Traced] = (),
    summary: radial.Summary | None = None,
) -> tuple[Any, Any, Any]:
    """The mean and standard error of each row and entry, and the draws of each row.

    If ``thrifty``, the variance is reduced wherever it can be. ``summary`` is given if the
    statistic is that function of the squared-error losses of the ``estimators``.
    """
    x, law = request.x, request.law
    poles, heavy = importance.triage(statistic, x, can_aim=law is None)
    job = Job(statistic, request.theta, request.noise, request.stream, law, poles=poles)
    frugal = thrifty and len(job.theta) > 1
    size = _block_size(x.size, x.dtype)
    job = dataclasses.replace(job, block_size=size, frugal=frugal, mesh=request.mesh)
    faults = list(filter(None, map(jump_fault, estimators if summary else [statistic])))
    reduction, jumps = None, bool(faults)
    # Past a jump the losses are alike; past a kink they start from 0, and most are tiny. A smooth
    # statistic that is nearly constant has a user's discrete law, which jumps too.
    alike = any(f.kind == "jump" for f in faults) or (law is not None and is_smooth(statistic))
    job = dataclasses.replace(job, jumps=jumps)
    if thrifty and law is None:
        job = _stratified(job, request.draws)
        if summary and not (poles or heavy):
            reduction = radial.reduction(estimators, job.noise, summary)
        if summary and len(estimators) == 1 and job.controls and not (reduction or jumps):
            stein = controls.stein_control(estimators[0], x, job.noise)
            job = dataclasses.replace(job, stein=stein)

    def run(job: Job, target: Any) -> tuple[Any, Any, Any, Any]:
        squared = bool(summary) and law is None and not poles
        blur = rounding.blur(job.theta, job.noise.sigma) * squared
        job = dataclasses.replace(job, blur=blur.astype(job.dtype))
        if reduction:
            job = _reduced(job, reduction, request.draws)
        job = dataclasses.replace(job, axes=None if law else probe.axes_of(job.theta))
        draws = _whole_replicates(job, request.draws, target)
        plan = plan_for(_sharing_code(job))
        known = _known(plan, statistic, heavy, alike)
        early = law is not None and target is not None
        if early:  # so as not to chase a standard error that does not exist
            known = known._replace(heavy=known.heavy | tails.are_heavy(plan, draws))
        found = stopping.run(plan, known, target, draws, _least(job))
        value, stderr, span, share, step = found
        block = min(job.block_size, 2**14)
        if jumps and squared and target is None and job.strata == 1 and 4 <= draws <= block // 4:
            # So few draws may all miss a jump, but the rest of their block shows the true spread.
            # A lone hit moves the mean by more than that.
            spread = stopping.run(plan, known, None, block, 0).stderr
            xp = namespace(spread, step)
            stderr = xp.maximum(spread * (block / draws) ** 0.5, 0.8 * step)
        if not early and (law is not None or grows_fast(statistic)):
            stderr = tails.if_suspect(plan, draws, stderr, share)
        if not is_traced(span):
            span = jax.tree.map(np.asarray, span)
        count = np.int64 if not is_traced(span) else np.int32 if draws < 2**31 else job.dtype
        return value, stderr, span.draws(job.block_size, count), span.start

    if is_traced(job, request.target):
        job = dataclasses.replace(job, nested=True)
        with jax.sharding.use_abstract_mesh(meshes.surrounding(job, request.target)):
            return differentiable(run, job, request.target, request.draws + STRATA, bool(heavy))[:3]
    return run(job, request.target)[:3]


def _sharing_code(job: Job) -> Job:
    """The job with its Python numbers as arguments, so that other numbers compile nothing."""
    if job.poles:  # they are located by the parameters as they were traced
        return job
    stein = job.stein and shared(job.stein)
    return dataclasses.replace(job, statistic=shared(job.statistic), stein=stein)


def _known(plan: Plan, statistic: Traced, heavy: tuple[int, ...], alike: bool) -> Known:
    job = plan.sampler.job
    with np.errstate(over="ignore"):
        extent = job.by_entry(extents(statistic)).astype(job.dtype) / job.strata
    bias: Any
    if job.law is not None:  # θ may be random too, and no noise is known to be rounded
        extent, bias = np.where(extent > 0, extent, np.inf), np.zeros(len(job.theta), job.dtype)
    elif job.warp is not None:
        bias = namespace(job.theta).asarray(job.theta)[:, 1]
    else:
        xp = namespace(job.noise)
        extent = xp.where(xp.asarray(job.noise.sigma).any(), extent, 0)
        bias = rounding.bias(job.theta, job.noise.sigma)
    centre = job.zeros() if plan.centre is None else plan.centre
    is_heavy = job.by_entry([i in heavy for i in range(len(job.outputs))])
    bias = bias if plan.bias is None else namespace(bias, plan.bias).add(bias, plan.bias)
    enough = 0 if job.block_size < _TO_COMPARE else 1 if alike else probe.ENOUGH
    counts = map(job.dtype.type, (enough, job.strata))
    return Known(centre, extent, bias, is_heavy, *counts)


def _block_size(d: int, dtype: Any) -> int:
    """It ignores the statistic, so that one key gives them all the same draws."""
    budget = CPU_BLOCK if jax.default_backend() == "cpu" else ACCELERATOR_BLOCK
    least = _TO_COMPARE if _TO_COMPARE * d <= _REPLICATE else 1
    return max(_power_of_two(budget // (d * np.dtype(dtype).itemsize)), least)


def _power_of_two(most: int) -> int:
    return 1 << max(most.bit_length() - 1, 0)


def _least(job: Job) -> int:
    """The fewest replicates for an honest error bar.

    Strata remove ordinary noise, but not that of rare events. Those matter more if the rule jumps,
    and less if many coordinates add their noise.
    """
    many = max(job.d // job.entries, 1)
    return min(max(1024 // many, 128), 512) if job.jumps else min(max(512 // many, 32), 128)


def _stratified(job: Job, draws: int) -> Job:
    """The job in Latin hypercubes, as large as leaves enough of them."""
    least = _least(job)
    sizes = (STRATA, 16) if job.d <= 256 else (16, 4)
    strata = next((m for m in sizes if m * least <= draws and m * job.d <= _REPLICATE), 1)
    size = max(job.block_size, strata)
    if any(p.ndim > 1 and p.size >= _LARGE_MATRIX for p in job.statistic.parameters):
        size = max(size, min(_MATRIX_DRAWS, _power_of_two(_REPLICATE // job.d)))
    return dataclasses.replace(job, strata=strata, block_size=size)


def _reduced(job: Job, reduction: radial.Reduction, draws: int) -> Job:
    """The job in two dimensions. A jump would be all its noise if it were stratified."""
    statistic, warp, *target = reduction
    job = dataclasses.replace(
        job,
        statistic=statistic,
        warp=warp,
        theta=radial.reduced(job.theta, *target),
        noise=Noise(np.ones((), job.dtype)),
        strata=1,
        block_size=_block_size(8, job.dtype),
    )
    return job if job.jumps else _stratified(job, draws)


def _whole_replicates(job: Job, draws: int, target: Any) -> int:
    """``draws`` rounded up, or down if it is a limit."""
    most = _MOST_BLOCKS * job.block_size
    if target is not None:
        return min(draws, most) // job.strata * job.strata
    if draws > most:
        raise ValueError(f"draws must be a whole number from 1 to {most:,}, not {draws}.")
    return -(-draws // job.strata) * job.strata
