"""Evaluating a function on many vectors, in a layout that keeps SIMD busy."""

import functools
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jshrink.structure.jaxprs import CALLS, CUSTOM_RULES, Equation, bind, callee, equations, walk
from jshrink.structure.operations import ELEMENTWISE
from jshrink.structure.reductions import REDUCTIONS, reduce, reduce_vector

#: Primitives whose operands have the shape of the result, but for axes that broadcast.
_BROADCASTING = frozenset(
    {"add", "sub", "mul", "div", "rem", "pow", "max", "min", "atan2", "clamp", "select_n"}
    | {"and", "or", "xor", "eq", "ne", "lt", "le", "gt", "ge"}
)
#: Primitives that XLA fuses into one loop with their neighbours.
_FUSING = {*_BROADCASTING, *ELEMENTWISE, *REDUCTIONS, *CALLS, *CUSTOM_RULES} | {
    *("integer_pow", "square", "sqrt", "rsqrt", "not", "is_finite", "convert_element_type"),
    *("broadcast_in_dim", "reshape", "squeeze", "unstack", "stop_gradient", "add_any"),
}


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
        if name in REDUCTIONS and (name == "reduce_sum" or _is_real(inputs[0].array)):
            return [_Batch(reduce(inputs[0].array, eqn.params["axes"], name))]
        in_axes = [-1 if isinstance(value, _Batch) else None for value in inputs]
        arrays = [value.array if isinstance(value, _Batch) else value for value in inputs]
        return list(map(_Batch, jax.vmap(functools.partial(bind, eqn), (in_axes,), -1)(arrays)))

    results = walk(program, list(map(_Batch, leaves)), apply)
    shapes, tree = jax.tree.flatten(out)
    return jax.tree.unflatten(tree, map(spread, results, [leaf.shape for leaf in shapes]))


def in_lanes(f: Callable[[Any], Any], argument: Any) -> Any:
    """``f(argument)``, with each long vector reduced as the columns of a matrix.

    Under an outer jit that is several times faster. As in `map_last`, derivative rules are dropped.
    """
    program, out = jax.make_jaxpr(f, return_shape=True)(argument)

    def apply(eqn: Equation, inputs: list[Any]) -> list[Any]:
        name = eqn.primitive.name
        if name in CALLS | CUSTOM_RULES:
            return walk(callee(eqn), inputs, apply)
        if _is_inner_product(eqn):
            return [reduce_vector(inputs[0] * inputs[1], "reduce_sum")]
        whole = name in REDUCTIONS and (eqn.invars[0].aval.ndim, eqn.params["axes"]) == (1, (0,))
        if whole and _is_real(inputs[0]):
            return [reduce_vector(inputs[0], name)]
        return bind(eqn, inputs)

    return jax.tree.unflatten(
        jax.tree.structure(out), walk(program, jax.tree.leaves(argument), apply)
    )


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
