"""Evaluating a function on many short vectors, with the batch along the fastest axis."""

import functools
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jshrink.structure.jaxprs import CALLS, CUSTOM_RULES, Equation, bind, callee, equations, walk
from jshrink.structure.operations import ELEMENTWISE

#: Primitives whose operands have the shape of the result, but for axes that broadcast.
_BROADCASTING = frozenset(
    {"add", "sub", "mul", "div", "rem", "pow", "max", "min", "atan2", "clamp", "select_n"}
    | {"and", "or", "xor", "eq", "ne", "lt", "le", "gt", "ge"}
)
#: Each reduction's step and its start. They are spelt so that XLA does not recognise them: under an
#: outer jit it would hand them to a library that cannot fuse, and is five times slower.
_REDUCTIONS: dict[str, tuple[Callable[[Array, Array], Array], float]] = {
    "reduce_sum": (lambda a, b: a - lax.neg(b), 0),
    "reduce_max": (lambda a, b: -lax.min(-a, -b), -np.inf),
    "reduce_min": (lambda a, b: -lax.max(-a, -b), np.inf),
}
#: Primitives that XLA fuses into one loop with their neighbours.
_FUSING = {*_BROADCASTING, *ELEMENTWISE, *_REDUCTIONS, *CALLS, *CUSTOM_RULES} | {
    *("integer_pow", "square", "sqrt", "rsqrt", "not", "is_finite", "convert_element_type"),
    *("broadcast_in_dim", "reshape", "squeeze", "unstack", "stop_gradient", "add_any"),
}
#: The longest reduction that XLA unrolls. A longer one is not vectorised over the batch.
_RUN = 12


class _Batch(NamedTuple):
    """One value for each member of the batch, along the last axis."""

    array: Array


def map_last(f: Callable[..., Any], *batches: Any) -> Any:
    """``jax.vmap(f, -1, -1)(*batches)``, but keeping the batch last in every step.

    ``vmap`` moves it to the front whenever a scalar meets a vector, which leaves inner loops of
    length d, too short for SIMD. Derivative rules are dropped: do not differentiate the result.
    """
    leaves = jax.tree.leaves(batches)
    size = leaves[0].shape[-1]
    like = jax.tree.map(lambda a: jax.ShapeDtypeStruct(a.shape[:-1], a.dtype), batches)
    program, out = jax.make_jaxpr(f, return_shape=True)(*like)

    def spread(value: Any, shape: tuple[int, ...]) -> Array:
        array = value.array if isinstance(value, _Batch) else jnp.expand_dims(value, -1)
        return jnp.broadcast_to(array, (*shape, size))

    def apply(eqn: Equation, inputs: list[Any]) -> list[Any]:
        name = eqn.primitive.name
        if not any(isinstance(value, _Batch) for value in inputs):
            return bind(eqn, inputs)
        if name in CALLS | CUSTOM_RULES:
            return walk(callee(eqn), inputs, apply)
        if name in _BROADCASTING:
            return [_Batch(*bind(eqn, [spread(v, eqn.outvars[0].aval.shape) for v in inputs]))]
        if name == "broadcast_in_dim":
            shape, axes = eqn.params["shape"], eqn.params["broadcast_dimensions"]
            wide = lax.broadcast_in_dim(inputs[0].array, (*shape, size), (*axes, len(shape)))
            return [_Batch(wide)]
        if _is_inner_product(eqn):
            a, b = (spread(value, eqn.invars[0].aval.shape) for value in inputs)
            return [_Batch(reduce(a * b, [0]))]
        if name in _REDUCTIONS and (name == "reduce_sum" or _is_real(inputs[0].array)):
            return [_Batch(reduce(inputs[0].array, eqn.params["axes"], name))]
        in_axes = [-1 if isinstance(value, _Batch) else None for value in inputs]
        arrays = [value.array if isinstance(value, _Batch) else value for value in inputs]
        return list(map(_Batch, jax.vmap(functools.partial(bind, eqn), (in_axes,), -1)(arrays)))

    results = walk(program, list(map(_Batch, leaves)), apply)
    shapes, tree = jax.tree.flatten(out)
    return jax.tree.unflatten(tree, map(spread, results, [leaf.shape for leaf in shapes]))


@functools.lru_cache(maxsize=512)
def fuses(jaxpr: Any) -> bool:
    """Whether a jaxpr has only elementwise steps and reductions."""
    return all(e.primitive.name in _FUSING or _is_inner_product(e) for e in equations(jaxpr))


@functools.lru_cache(maxsize=512)
def suits_last(jaxpr: Any) -> bool:
    """Whether every step is at least as fast with the batch last, for vectors of a few hundred."""
    steps = _FUSING | {"dot_general", "conv_general_dilated", "cumsum", "transpose", "rev", "iota"}
    return all(eqn.primitive.name in steps for eqn in equations(jaxpr))


def _is_real(array: Any) -> bool:
    return array.dtype in (np.float32, np.float64)


def _is_inner_product(eqn: Equation) -> bool:
    if eqn.primitive.name != "dot_general":
        return False
    a, b, result = (var.aval for var in (*eqn.invars, *eqn.outvars))
    shaped = (a.ndim, b.ndim, result.ndim) == (1, 1, 0)
    return shaped and _is_real(a) and a.dtype == b.dtype == result.dtype


def reduce(array: Array, axes: Any, name: str = "reduce_sum") -> Array:
    """A reduction over axes other than the last, in the form that is fastest on a CPU."""
    if jax.default_backend() != "cpu" or array.size == 0 or array.dtype.itemsize < 4:
        return getattr(lax, name)(array, tuple(axes))  # type: ignore[no-any-return]
    step, start = _REDUCTIONS[name]
    for axis in sorted(axes, reverse=True):
        array = _in_runs(array, axis, step, np.array(start, array.dtype))
    return array


def _in_runs(array: Array, axis: int, step: Any, start: Any) -> Array:
    """Short runs first, then their results, by a primitive that XLA does not fuse with them."""
    length = array.shape[axis]
    if length <= _RUN:
        return lax.reduce(array, start, step, [axis])  # type: ignore[no-any-return]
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
    return total  # type: ignore[no-any-return]
