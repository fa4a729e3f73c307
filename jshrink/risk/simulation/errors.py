"""From summaries to values, and to standard errors that are not too small."""

from typing import Any, NamedTuple

from jax import Array

from jshrink.inputs import namespace
from jshrink.risk.simulation import moments
from jshrink.risk.simulation.totals import Totals


class Known(NamedTuple):
    """What is known of each row or entry without drawing."""

    #: What was taken from every value.
    centre: Any
    #: How far one draw can move a replicate: the size of an event that no draw has hit.
    extent: Any
    #: A bound on each row's bias, in standard deviations; NaN if the row has no meaning.
    bias: Any
    #: Whether the tails allow no standard error.
    heavy: Any
    #: A statistic that is otherwise constant needs this many hits to show how large they can be.
    enough: Any
    #: The draws in a replicate.
    strata: Any


class Estimate(NamedTuple):
    """The mean for each row and entry, and the two parts of its standard error."""

    value: Array
    #: The part that more draws reduce. It is infinite while an unbounded statistic has not varied.
    sampling: Array
    #: The part that they do not: rounding, or infinity if no interval is valid.
    floor: Array

    @property
    def stderr(self) -> Array:
        return namespace(self).hypot(self.sampling, self.floor)


def estimate(known: Known, totals: Totals, probed: Array) -> Estimate:
    """``probed`` holds, for each row, a probe's hits and the part of the mean that they make up."""
    xp = namespace(known.bias)
    total, bias, found, missed = totals.moments, known.bias[:, None], probed[:, 0], probed[:, 1]
    value = xp.where(xp.isnan(bias), xp.nan, moments.mean(total) + known.centre)
    # An interval of 1.96 of this reaches past what was missed, and past the probe's own error.
    missed = 0.6 * missed * (1 + 3 / xp.sqrt(xp.maximum(found, 1)))
    least = xp.maximum(_unseen(known, totals), total.size.high * missed)
    sampling = moments.standard_error(total, least)
    # With strata, errors can be small enough to show the rounding of the quantiles.
    digits = xp.finfo(value.dtype).eps * (0.5 if totals.gaps is None else 2)
    floor = bias / 2 * deviation(totals) + digits * abs(value)
    sound = xp.isfinite(value) & xp.isfinite(bias) & ~known.heavy
    return Estimate(value, xp.where(sound, sampling, 0), xp.where(sound, floor, xp.inf))


def _unseen(known: Known, totals: Totals) -> Array:
    """What to allow for values not yet seen, if the statistic is constant but for a few hits.

    Past a kink, a squared error is about the square of an exponential variable. For that, 16/√k
    times the largest of k hits gives 96% coverage.
    """
    xp, total, hits = namespace(known.bias), totals.moments, totals.unusual[:, 0]
    few = hits < xp.minimum(known.enough, total.size.high * known.strata / 4)
    blind = (total.scale == 0) | (few & (hits < 4))
    guess = xp.where(few, 16 / xp.sqrt(xp.maximum(hits, 1)) * total.scale, 0)
    return xp.minimum(xp.where(blind, xp.inf, guess), moments.THREE * known.extent)


def deviation(totals: Totals) -> Array:
    """About the standard deviation of single values."""
    total = totals.moments
    return moments.deviation(total) if totals.gaps is None else totals.gaps / total.size.high
