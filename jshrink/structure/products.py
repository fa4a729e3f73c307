"""The costly linear steps with which a function begins, such as x @ Q or an FFT.

They take θ + e to the sum of what they make of θ and of e. So a sweep that adds the same noise e to
many θ needs them once for each draw, not once for each draw and row.
"""

import functools
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jshrink.structure import kinds
from jshrink.structure.jaxprs import CALLS, Equation, bind, callee, equations, walk
from jshrink.structure.program import Program, Traced

_LINEAR = kinds.LINEAR | {"add", "sub", "neg", "select_n"}
_COSTLY = kinds.SOLVES | {"dot_general", "conv_general_dilated", "fft", "cumsum"}


class _Varying(NamedTuple):
    """A value that depends on the arguments."""

    value: Any
    affine: bool


def products(f: Traced, *args: Array) -> list[Array]:
    """The results of the costly steps of ``f`` that are affine in all its arguments together."""
    return _run(f, args, None)[1]


def change_in_products(f: Traced, e: Array) -> list[Array]:
    """What adding ``e`` to the first of the two arguments adds to the `products`."""
    zero = jnp.zeros_like(e)
    return list(jax.jvp(lambda x: products(f, x, zero), [zero], [e])[1])


def given_products(f: Traced, given: Sequence[Array], *args: Array) -> list[Array]:
    """The leaves of ``f(*args)``, with its `products` taken as given."""
    return [jnp.asarray(_plain(leaf)) for leaf in _run(f, args, iter(given))[0]]


@functools.lru_cache(maxsize=512)
def size_of_products(program: Program) -> int:
    """How many numbers the `products` hold."""
    if not any(map(is_costly, equations(program.jaxpr))):
        return 0
    run = lambda parameters, args: products(Traced(program, parameters), *args)
    return sum(a.size for a in jax.eval_shape(run, program.parameter_avals, program.argument_avals))


def is_costly(eqn: Equation) -> bool:
    if eqn.primitive.name == "dot_general":
        return any(var.aval.ndim > 1 for var in eqn.invars)
    return eqn.primitive.name in _COSTLY


def _run(f: Traced, args: Sequence[Array], given: Iterator[Array] | None) -> tuple[Any, Any]:
    """The results and the products. With none ``given``, only affine steps are computed."""
    found: list[Array] = []

    def apply(eqn: Equation, inputs: list[Any]) -> list[Any]:
        if not any(isinstance(value, _Varying) for value in inputs):
            return bind(eqn, inputs)
        if eqn.primitive.name in CALLS:
            return walk(callee(eqn), inputs, apply)
        affine = _is_affine(eqn, inputs)
        product = affine and is_costly(eqn)
        if given is None and not affine:
            results: list[Any] = [None] * len(eqn.outvars)
        elif given is not None and product:
            results = [next(given) for _ in eqn.outvars]
        else:
            results = bind(eqn, list(map(_plain, inputs)))
        found.extend(results if product else ())
        return [_Varying(result, affine) for result in results]

    return f.program.run(f.parameters, [_Varying(a, True) for a in args], apply), found


def _plain(value: Any) -> Any:
    return value.value if isinstance(value, _Varying) else value


def _is_affine(eqn: Equation, inputs: list[Any]) -> bool:
    name, varying = eqn.primitive.name, [i for i, v in enumerate(inputs) if isinstance(v, _Varying)]
    if not all(inputs[i].affine for i in varying):
        return False
    if name == "convert_element_type":  # to fewer digits, it is a rounding that the user asked for
        old, new = eqn.invars[0].aval.dtype, eqn.params["new_dtype"]
        return bool(jnp.issubdtype(new, np.inexact) and jnp.finfo(new).eps <= jnp.finfo(old).eps)
    if name == "mul" or name in kinds.PRODUCTS:
        return len(varying) == 1
    if name in kinds.SOLVES:  # an iterative solver is linear only up to its tolerance
        programs = eqn.params.get("jaxprs")
        steps = equations(programs.solve) if programs else ()
        return varying == [len(inputs) - 1] and all(s.primitive.name != "while" for s in steps)
    return varying == [0] if name == "div" else name in _LINEAR
