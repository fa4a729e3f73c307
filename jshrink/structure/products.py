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
    #: If it is affine, what it reads of x: 0 for x itself, and i for the i-th product.
    sources: frozenset[int] = frozenset()


class _Run(NamedTuple):
    results: list[Any]
    products: list[Array]
    #: The sources that steps other than affine ones read.
    read: set[int]


def products(f: Traced, *args: Array) -> list[Array]:
    """The results of the costly steps of ``f`` that are affine in all its arguments together."""
    return _run(f, args, None).products


def change_in_products(f: Traced, e: Array) -> list[Array]:
    """What adding ``e`` to the first of the two arguments adds to the `products`."""
    zero = jnp.zeros_like(e)
    return list(jax.jvp(lambda x: products(f, x, zero), [zero], [e])[1])


def given_products(f: Traced, given: Sequence[Array], *args: Array) -> list[Array]:
    """The leaves of ``f(*args)``, with its `products` taken as given."""
    return [jnp.asarray(_plain(leaf)) for leaf in _run(f, args, iter(given)).results]


@functools.lru_cache(maxsize=512)
def size_of_products(program: Program, jumps: bool) -> int:
    """How many numbers the `products` hold, or 0 if they must not be shared.

    A shared product is rounded otherwise than x. That could break an exact tie between the two, or
    between two products, which matters if the function ``jumps``.
    """
    if not any(map(is_costly, equations(program.jaxpr))):
        return 0
    runs: list[_Run] = []
    run = lambda parameters, args: runs.append(_run(Traced(program, parameters), args, None))
    jax.eval_shape(run, program.parameter_avals, program.argument_avals)
    return 0 if jumps and len(runs[0].read) > 1 else sum(a.size for a in runs[0].products)


def is_costly(eqn: Equation) -> bool:
    if eqn.primitive.name == "dot_general":
        return any(var.aval.ndim > 1 for var in eqn.invars)
    return eqn.primitive.name in _COSTLY


def _run(f: Traced, args: Sequence[Array], given: Iterator[Array] | None) -> _Run:
    """The results and the products. With none ``given``, only affine steps are computed."""
    found: list[Array] = []
    read: set[int] = set()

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
        sources = frozenset().union(*(v.sources for v in inputs if isinstance(v, _Varying)))
        if not affine:
            read.update(sources)
        if sources and product:
            sources = frozenset([len(found)])
        return [_Varying(result, affine, sources if affine else frozenset()) for result in results]

    given_args = [_Varying(args[0], True, frozenset([0])), *(_Varying(a, True) for a in args[1:])]
    return _Run(f.program.run(f.parameters, given_args, apply), found, read)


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
