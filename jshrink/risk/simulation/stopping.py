"""How many draws each row takes, by Stein's (1945) two stages.

Stopping as soon as the estimated error is small would favour runs that missed the large values.
So a pilot run, which is thrown away, fits the controls and decides how many fresh draws to take,
with a margin. Only if those still fall short, given what a probe finds, are more added.
"""

from typing import Any, NamedTuple

import numpy as np
from jax import Array, lax

from jshrink.inputs import is_traced, namespace
from jshrink.risk.simulation import controls, moments
from jshrink.risk.simulation.errors import Estimate, Known, deviation, estimate
from jshrink.risk.simulation.host import either, numpy_unless_traced
from jshrink.risk.simulation.job import Span
from jshrink.risk.simulation.plan import Plan
from jshrink.risk.simulation.probe import Probe
from jshrink.risk.simulation.totals import Totals, combine
from jshrink.risk.simulation.workers import accumulate
from jshrink.structure.concrete import in_transform

#: A statistic that has not varied is sampled up to this many times before it is given up on.
_PATIENCE = 2**20
#: Replicates that are enough to plan any run by.
_PILOT = 512
#: A probe takes one draw for this many of the run's, up to a limit.
_PROBE_SHARE, _PROBE = 64, 2048
#: It leaves values within this many standard deviations to the run's own error bar.
_ORDINARY = 6


class Outcome(NamedTuple):
    """The result for each row and entry."""

    value: Any
    stderr: Any
    #: The draws behind each row, as if they had been taken without a break.
    span: Span
    #: The share of the variance that is due to the one most extreme replicate.
    share: Any
    #: How far that replicate moves the mean.
    step: Any


class _Terms(NamedTuple):
    """All that the decisions need of a job, so that they are compiled once for all statistics."""

    known: Known
    target: Any
    cap: Span
    #: The draws in a block, and the fewest and the most blocks in a probe.
    size: Any
    probes: Any
    #: The replicates in a block, and the fewest on which to build an error bar.
    replicates: Any
    least: Any
    frugal: Any

    @property
    def guarded(self) -> Any:
        """Controls cut the variance of n replicates by at most n over this.

        One that removed all the ordinary noise would leave an error made of events too rare to
        have been drawn, which no sample can measure.
        """
        return 2 * self.least

    def blocks(self, replicates: Any) -> Array:
        xp = namespace(replicates)
        return xp.ceil(xp.minimum(replicates / self.replicates, 2**30)).astype(np.int32)


class _State(NamedTuple):
    totals: Totals
    coefficients: Any
    done: Span  # the blocks in ``totals``
    next: Span  # empty when the run is over
    piloting: Any
    probe: Probe
    probed: Any  # what each row's last probe found


def run(plan: Plan, known: Known, target: Any, draws: int, least: int) -> Outcome:
    """All the ``draws``, or as many of them as bring each error below ``target``."""
    job = plan.sampler.job
    cap, k, zero = Span.of(draws, job), job.controls, job.zeros()
    counts = job.dtype.type(job.replicates), job.dtype.type(least)
    probes = np.array([np.clip(2**15 // job.d, 16, _PROBE), _PROBE], np.int32) * (job.law is None)
    sizes = np.int32(job.block_size), -(-probes // job.block_size)
    terms = _Terms(known, target, cap, *sizes, *counts, np.bool_(job.frugal))
    piloting = np.bool_(target is not None or (k and draws >= 2 * terms.guarded * job.strata))
    unfitted = np.zeros((len(job.theta), k, job.entries), job.dtype) if k else None

    def unfinished(state: _State) -> Array:
        return (state.next.start < state.next.stop).any()

    def step(state: _State) -> _State:
        probe = state.probe if job.law is None else None
        coefficients = state.coefficients if piloting else unfitted
        fresh = accumulate(plan._replace(coefficients=coefficients, probe=probe), state.next)
        return _decide(terms, state, fresh)

    size = np.clip(2**20 // job.d, 64, 2048) if job.strata == 1 else max(least // 4, 16)
    pilot = Span.of(-(-int(size) // job.replicates) * job.block_size, job)
    empty, nothing = Totals.empty(job), pilot._replace(stop=0 * pilot.stop)
    first, probe = pilot if piloting else cap, Probe(np.False_, zero, zero, zero[:, 0])
    fitting = unfitted if piloting else None
    state = _State(empty, fitting, nothing, first, piloting, probe, empty.unusual)
    if is_traced(plan, terms) or in_transform():
        state = lax.while_loop(unfinished, step, state)
    else:
        while unfinished(state):
            state = step(state)
    return _report(known, state)


@numpy_unless_traced
def _report(known: Known, state: _State) -> Outcome:
    found, total = estimate(known, state.totals, state.probed), state.totals.moments
    extremes = 1 / total.squares.high, total.scale / total.size.high
    return Outcome(found.value, found.stderr, state.done, *extremes)


@numpy_unless_traced
def _decide(terms: _Terms, state: _State, fresh: Totals) -> _State:
    """What follows a stage: after the pilot the run, after that its probe, and then any more."""
    xp = namespace(state.piloting)
    cap, piloting, probing = terms.cap, state.piloting, state.probe.on
    added, dtype = state.next.stop - state.next.start, fresh.reach.dtype
    before = state.done.stop - state.done.start

    def after_probe() -> tuple[Any, ...]:
        hits, sums = fresh.unusual[:, 0], fresh.unusual[:, 1]
        found = xp.stack([hits, sums / (added * terms.size).astype(dtype)[:, None]], 1)
        found = xp.where((added > 0)[:, None, None], found, state.probed)
        return state.totals, before, state.next.start, found

    def after_draws() -> tuple[Any, ...]:
        earlier = terms.target is not None and before.any()
        totals = either(earlier, lambda: combine(state.totals, fresh), lambda: fresh)
        return totals, before + added, state.next.stop.max(), state.probed

    totals, done, frontier, probed = either(probing, after_probe, after_draws)
    total, removable, coefficients = totals.moments, xp.zeros((), dtype), state.coefficients
    if coefficients is not None:
        summary = total.size.high[:, :1], total.mean.high, moments.deviation(total)
        fitted, removable = controls.fit(totals.products, *summary)
    if terms.target is None:
        wanted, blind = cap.stop, xp.bool(False)
    else:
        found = estimate(terms.known, totals, probed)
        removable = xp.where(piloting, removable, 0)
        wanted, blind = _wanted(terms, found, total.size.high, done, piloting, removable)
    starting = piloting & ~blind
    if coefficients is not None:
        kept = xp.sqrt(xp.minimum(terms.guarded / (terms.replicates * wanted.astype(dtype)), 1))
        coefficients = xp.where(starting, (1 - kept)[:, None, None] * fitted, coefficients)

    reach = xp.maximum(totals.reach, _ORDINARY * deviation(totals))
    few = xp.where(added > 0, xp.clip(done // _PROBE_SHARE, *terms.probes), 0)
    heaviest = 3 * few.astype(dtype) / xp.maximum(done, 1).astype(dtype)
    probe = Probe(~piloting & ~probing & terms.probes.any(), total.mean.high, reach, heaviest)
    done = xp.where(starting, 0, done)  # and so the pilot's totals will be replaced
    start = xp.where(starting, frontier, state.done.start)
    piloting = piloting & blind
    last = xp.where((wanted == cap.stop) & ~piloting, cap.last, terms.size)
    more = xp.where(probe.on, few, xp.maximum(wanted - done, 0))
    following = Span(frontier, frontier + more, xp.where(probe.on, terms.size, last))
    taken = Span(start, start + done, last)
    return _State(totals, coefficients, taken, following, piloting, probe, probed)


def _wanted(
    terms: _Terms, found: Estimate, n: Array, done: Array, piloting: Array, removable: Array
) -> tuple[Array, Array]:
    """The blocks that each row should have, and whether any has too few to plan by."""
    xp = namespace(done)
    (_, sampling, floor), target, most = found, terms.target, terms.cap.stop
    room = xp.where(floor < target, target * xp.sqrt(1 - (floor / target) ** 2), floor)
    seen = xp.isfinite(sampling) & (sampling > 0)
    growth = xp.minimum(xp.where(seen, sampling / room, 0), 1e6) ** 2
    plain = growth * n * (1.1 + xp.sqrt(2 / n))  # a margin for the error in the variance

    # With controls, R replicates suffice if R = plain·(1 − removable + removable·guarded/R).
    half = plain * (1 - removable) / 2
    controlled = half + xp.hypot(half, xp.sqrt(plain * removable * terms.guarded))
    needed = terms.blocks(xp.maximum(xp.minimum(plain, controlled).max(1), terms.least))
    topped_up = xp.where(growth.max(1) >= 1, needed, done)
    wanted = xp.where(piloting, xp.maximum(needed, 2 * done), topped_up)

    blind = xp.isinf(sampling).any(1) & (done < xp.minimum(most, -(-_PATIENCE // terms.size)))
    # The noise of a small pilot would cost a long run more draws than a larger pilot does.
    blind |= piloting & (n[:, 0] < _PILOT) & (xp.minimum(needed, most) // 128 > done)
    wanted = xp.where(blind, 8 * done, xp.where(piloting & blind.any(), done, wanted))
    return xp.minimum(xp.where(terms.frugal, wanted, wanted.max()), most), blind.any()
