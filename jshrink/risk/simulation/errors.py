"""From summaries to values, and to standard errors that are not too small."""

from typing import Any, NamedTuple

from jax import Array

from jshrink.inputs import namespace
from jshrink.risk.simulation import moments
from jshrink.risk.simulation.kernel import Totals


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


def estimate(known: Known, totals: Totals) -> Estimate:
    xp = namespace(known.bias)
    total, bias = totals.moments, known.bias[:, None]
    value = xp.where(xp.isnan(bias), xp.nan, moments.mean(total) + known.centre)
    rare = (
        False
        if totals.hits is None
        else totals.hits < xp.minimum(known.enough, total.size.high * known.strata / 4)
    )
    sampling = moments.standard_error(total, known.extent, rare)
    deviation, digits = moments.deviation(total), xp.finfo(value.dtype).eps / 2
    if totals.gaps is not None:  # errors this small can show the rounding of the quantiles
        deviation, digits = totals.gaps / total.size.high, 4 * digits
    floor = bias / 2 * deviation + digits * abs(value)
    sound = xp.isfinite(value) & xp.isfinite(bias) & ~known.heavy
    return Estimate(value, xp.where(sound, sampling, 0), xp.where(sound, floor, xp.inf))
