"""Sums, maxima and minima in the forms that XLA compiles well for a CPU."""

from collections.abc import Callable
from typing import Any

import jax
import numpy as np
from jax import Array, lax

Step = Callable[[Array, Array], Array]
#: Each reduction's start and its step, and the step in a spelling that XLA does not recognise.
REDUCTIONS: dict[str, tuple[float, Step, Step]] = {
    "reduce_sum": (0, lax.add, lambda a, b: a - lax.neg(b)),
    "reduce_max": (-np.inf, lax.max, lambda a, b: -lax.min(-a, -b)),
    "reduce_min": (np.inf, lax.min, lambda a, b: -lax.max(-a, -b)),
}
#: The longest reduction that XLA unrolls. A longer one is not vectorised over the batch.
_RUN = 12


def reduce(array: Array, axes: Any, name: str = "reduce_sum") -> Array:
    """A reduction that vectorises over the last axis, which it should leave."""
    if jax.default_backend() != "cpu" or array.size == 0 or array.dtype.itemsize < 4:
        return getattr(lax, name)(array, tuple(axes))
    start, plain, disguised = REDUCTIONS[name]
    # Under an outer jit, XLA hands a step that it recognises to a library that cannot fuse, and is
    # five times slower. But it cannot split any other step among devices.
    step = disguised if jax.device_count() == 1 else plain
    for axis in sorted(axes, reverse=True):
        array = _in_runs(array, axis, step, np.array(start, array.dtype))
    return array


def reduce_vector(vector: Array, name: str) -> Array:
    """The reduction of a vector, by way of the columns of a matrix."""
    width = next((n for n in range(64, 23, -8) if len(vector) % n == 0), 32)
    cut = len(vector) // width * width
    if cut < 4 * width:
        return reduce(vector, [0], name)
    total = reduce(reduce(vector[:cut].reshape(-1, width), [0], name), [0], name)
    return (
        REDUCTIONS[name][1](total, reduce(vector[cut:], [0], name)) if cut < len(vector) else total
    )


def _in_runs(array: Array, axis: int, step: Step, start: Any) -> Array:
    """Short runs first, then their results, by a primitive that XLA does not fuse with them."""
    length = array.shape[axis]
    if length <= _RUN:
        return lax.reduce(array, start, step, [axis])
    run = next((n for n in range(_RUN, 4, -1) if length % n == 0), _RUN)
    runs, rest = divmod(length, run)
    head = lax.slice_in_dim(array, 0, length - rest, axis=axis)
    head = head.reshape(*array.shape[:axis], runs, run, *array.shape[axis + 1 :])
    window = [runs if i == axis else 1 for i in range(array.ndim)]
    partial = _in_runs(head, axis + 1, step, start)
    total = lax.reduce_window(partial, start, step, window, window, "VALID").squeeze(axis)
    if rest:
        tail = lax.slice_in_dim(array, length - rest, length, axis=axis)
        total = step(total, _in_runs(tail, axis, step, start))
    return total
