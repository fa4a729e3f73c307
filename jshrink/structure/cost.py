"""How much time and memory a jaxpr takes."""

import functools
import math
from typing import Any

from jax.extend.core import jaxprs_in_params

from jshrink.structure.jaxprs import equations

#: The cost per element of primitives that are far slower than an addition.
_COSTS = (
    dict.fromkeys(["exp", "log", "log1p", "expm1", "tanh", "logistic", "pow", "erf", "erfc"], 20)
    | dict.fromkeys(["sin", "cos", "erf_inv", "lgamma", "random_bits", "fft", "scatter-add"], 100)
    | dict.fromkeys(["sort", "top_k", "igamma", "igammac", "conv_general_dilated"], 1000)
    | dict.fromkeys(["svd", "eigh", "qr", "lu", "cholesky", "pure_callback"], 10_000)
)


@functools.lru_cache(maxsize=512)
def widest(jaxpr: Any) -> int:
    """The size of the largest array that a jaxpr computes."""
    shapes = (getattr(var.aval, "shape", ()) for eqn in equations(jaxpr) for var in eqn.outvars)
    return max(map(math.prod, shapes), default=1)


@functools.lru_cache(maxsize=512)
def operations(jaxpr: Any) -> float:
    """Roughly how much work a jaxpr is, in elementwise additions."""
    total = 0.0
    for eqn in getattr(jaxpr, "jaxpr", jaxpr).eqns:
        name = eqn.primitive.name
        if inner := list(jaxprs_in_params(eqn.params)):
            turns = eqn.params.get("length", 100 if name == "while" else 1)
            total += turns * sum(map(operations, inner))
        shapes = [getattr(var.aval, "shape", ()) for var in (*eqn.invars, *eqn.outvars)]
        total += max(map(math.prod, shapes), default=1) * _COSTS.get(name, 1)
    return total
