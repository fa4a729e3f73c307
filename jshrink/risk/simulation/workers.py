"""Sharing the blocks among cores and devices.

A block's draws depend only on the key and its index, so who takes it changes only the rounding.
A plain call goes in short pieces, between which it can show progress and be interrupted.
"""

import collections
import contextlib
import functools
import itertools
import math
import os
import sys
import time
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any

import jax
import numpy as np
from jax import lax
from jax.sharding import PartitionSpec

from jshrink.inputs import is_traced
from jshrink.risk.simulation.job import Job, Span
from jshrink.risk.simulation.kernel import loop
from jshrink.risk.simulation.plan import Plan
from jshrink.risk.simulation.totals import Totals, combine
from jshrink.structure.cost import operations

#: Arithmetic operations in a piece: the most for a core and for an accelerator, about a tenth of a
#: second, and the least that is worth a thread.
_CORE_PIECE, _ACCELERATOR_PIECE, _LEAST_PIECE = 2**32, 2**37, 2**26
#: Operations that making one normal draw is worth.
_DRAW = 100
#: Sums of more terms than this keep XLA's pairwise order, for the sake of float32.
_LONG = 2**13
#: Seconds before a progress bar appears.
_QUIET = 1.0


def accumulate(plan: Plan, span: Span) -> Totals:
    """The summary of the statistic over a span of draws. A plain call uses every core."""
    job = plan.sampler.job
    if is_traced(plan, span):
        return _compiled(None)(plan, span)
    cpu = jax.default_backend() == "cpu"
    compiled = _compiled(job.d > _LONG) if cpu else _compiled(None)
    threads = cores() if cpu and job.mesh is None else 1
    most = (_CORE_PIECE if cpu else _ACCELERATOR_PIECE) * (job.mesh.size if job.mesh else 1)
    count, pieces = _pieces(job, span, threads, most)
    if count == 1 and job.mesh is None:
        return compiled(plan, span)
    if threads > 1:
        # No blocks: compile once, not in each thread.
        compiled(plan, span._replace(stop=np.full_like(span.stop, span.start)))
    if count > threads > 1:
        plan = jax.device_put(plan)
    x64, device = jax.enable_x64.value, jax.default_device.value

    def work(piece: Span) -> Totals:
        with jax.enable_x64(x64), jax.default_device(device):  # threads do not inherit these
            return jax.tree.map(np.asarray, compiled(plan, piece))

    results = _in_order(work, pieces, threads) if threads > 1 else map(work, pieces)
    return functools.reduce(combine, _with_progress(results, count))


def cores() -> int:
    """The cores that this process may use."""
    return len(os.sched_getaffinity(0)) if sys.platform == "linux" else os.cpu_count() or 1


def _everywhere(plan: Plan, span: Span) -> Totals:
    mesh = plan.sampler.job.mesh
    if mesh is None:
        return loop(plan, span)

    def on_one(plan: Plan, span: Span) -> Totals:
        part = loop(plan, span, lax.axis_index(mesh.axis_names), mesh.size)
        parts = lax.all_gather(part, mesh.axis_names)
        empty = Totals.empty(plan.sampler.job)
        return lax.scan(lambda total, part: (combine(total, part), None), empty, parts)[0]

    whole = PartitionSpec()
    sharded = jax.shard_map(on_one, mesh=mesh, in_specs=whole, out_specs=whole, check_vma=False)
    return sharded(plan, span)


@functools.cache
def _compiled(pairwise: bool | None) -> Any:
    """The loop. Unless given None, it is tuned to one core, which JAX allows only outside jit."""
    if pairwise is None:
        return jax.jit(_everywhere)
    passes = "cpu-parallel-task-assigner" + ("" if pairwise else ",tree_reduction_rewriter")
    options = {
        "xla_cpu_prefer_vector_width": 512,
        "xla_cpu_experimental_ynn_fusion_type": "",
        "xla_disable_hlo_passes": passes,
    }
    return jax.jit(_everywhere, compiler_options=options)


def _pieces(job: Job, span: Span, threads: int, most: int) -> tuple[int, Iterator[Span]]:
    """Parts of a span with equal work. They depend on no clock, so results can be repeated."""
    stops = np.sort(span.stop).astype(float)
    each = sum(operations(f.program.jaxpr) for f in (job.statistic, job.stein, job.law) if f)
    active = np.arange(len(stops), 0, -1)
    per_block = job.block_size * (_DRAW * job.d + each * active.astype(float))
    work = np.cumsum(np.diff(stops, prepend=span.start) * per_block)
    rounds = math.ceil(work[-1] / (most * threads))
    blocks = (stops[-1] - span.start) / (job.mesh.size if job.mesh else 1)
    count = max(1, int(min(rounds * threads, work[-1] / _LEAST_PIECE, blocks)))

    def cut(i: int) -> np.int32:
        return np.int32(round(np.interp(work[-1] * i / count, [0, *work], [span.start, *stops])))

    def piece(ends: tuple[np.int32, np.int32]) -> Span:
        last = np.where(span.stop <= ends[1], span.last, np.int32(job.block_size))
        return Span(ends[0], np.clip(span.stop, *ends), last)

    return count, map(piece, itertools.pairwise(map(cut, range(count + 1))))


@functools.cache
def _threads() -> ThreadPoolExecutor:
    return ThreadPoolExecutor(os.cpu_count(), "jshrink")


def _in_order(work: Callable[[Span], Totals], pieces: Iterator[Span], threads: int) -> Any:
    """``map`` on several threads, with so few pieces under way that it can stop at any time."""
    queue: collections.deque[Future[Totals]] = collections.deque()
    try:
        for piece in pieces:
            queue.append(_threads().submit(work, piece))
            if len(queue) >= 2 * threads:
                yield queue.popleft().result()
        while queue:
            yield queue.popleft().result()
    finally:
        for future in queue:
            future.cancel()


def _with_progress(results: Iterator[Totals], count: int) -> Iterator[Totals]:
    """``results``, with a bar on a terminal once they have kept the user waiting."""
    watched = sys.stderr is not None and sys.stderr.isatty()
    start, bar = time.monotonic(), None
    with contextlib.ExitStack() as stack:
        for done, result in enumerate(results, 1):
            if bar is None and watched and done < count and time.monotonic() - start > _QUIET:
                from rich.console import Console
                from rich.progress import Progress

                bar = stack.enter_context(Progress(console=Console(stderr=True), transient=True))
                task = bar.add_task("Simulating", total=count)
            if bar is not None:
                bar.update(task, completed=done)
            yield result
