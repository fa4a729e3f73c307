"""The elementwise operations that the reader understands, and what is known about each."""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax.numpy as jnp
import jax.scipy.special as jsp
import numpy as np
from scipy import special

from jshrink import numerics

_LINE = (-np.inf, np.inf)


class Operation(NamedTuple):
    """An elementwise function. Truth values are the numbers 0 and 1."""

    numpy: Callable[..., Any]
    jax: Callable[..., Any]
    #: For each argument, +1 if the function rises with it and −1 if it falls; () if neither.
    slopes: tuple[int, ...] = ()
    image: tuple[float, float] = _LINE
    #: The inverse of a one-argument function; the positive one if the function is even.
    inverse: Callable[..., Any] | None = None
    #: Finite arguments at which a one-argument function is infinite.
    poles: tuple[float, ...] = ()


def _rising(name: str, inverse: Any, image: Any = _LINE, poles: Any = ()) -> Operation:
    return Operation(getattr(np, name), getattr(jnp, name), (1,), image, inverse, poles)


def _both(function: Callable[[Any], Callable[..., Any]], *facts: Any) -> Operation:
    return Operation(function(np), function(jnp), *facts)


#: Functions that are real-analytic inside their domain.
ANALYTIC = {
    "add": Operation(np.add, jnp.add, (1, 1)),
    "sub": Operation(np.subtract, jnp.subtract, (1, -1)),
    "neg": Operation(np.negative, jnp.negative, (-1,), _LINE, np.negative),
    "mul": Operation(np.multiply, jnp.multiply),
    "div": Operation(np.divide, jnp.divide),
    "pow": Operation(np.power, jnp.power),
    "exp": _rising("exp", np.log, (0, np.inf)),
    "expm1": _rising("expm1", np.log1p, (-1, np.inf)),
    "log": _rising("log", np.exp, poles=(0,)),
    "log1p": _rising("log1p", np.expm1, poles=(-1,)),
    "tanh": _rising("tanh", np.arctanh, (-1, 1)),
    "sinh": _rising("sinh", np.arcsinh),
    "asinh": _rising("arcsinh", np.sinh),
    "acosh": _rising("arccosh", np.cosh, (0, np.inf)),
    "atanh": _rising("arctanh", np.tanh, poles=(-1, 1)),
    "atan": _rising("arctan", np.tan, (-np.pi / 2, np.pi / 2)),
    "asin": _rising("arcsin", np.sin, (-np.pi / 2, np.pi / 2)),
    "cbrt": _rising("cbrt", lambda y: y**3),
    "acos": Operation(np.arccos, jnp.arccos, (-1,), (0, np.pi), np.cos),
    "cosh": Operation(np.cosh, jnp.cosh, (), (1, np.inf), np.arccosh),
    "sin": Operation(np.sin, jnp.sin, (), (-1, 1)),
    "cos": Operation(np.cos, jnp.cos, (), (-1, 1)),
    "logistic": Operation(special.expit, jsp.expit, (1,), (0, 1), special.logit),
    "erf": Operation(special.erf, jsp.erf, (1,), (-1, 1), special.erfinv),
    "erfc": Operation(special.erfc, jsp.erfc, (-1,), (0, 2), special.erfcinv),
    "erf_inv": Operation(special.erfinv, jsp.erfinv, (1,), _LINE, special.erf, (-1, 1)),
    "log_ndtr": Operation(special.log_ndtr, jsp.log_ndtr, (1,), (-np.inf, 0), special.ndtri_exp),
    "logaddexp": Operation(np.logaddexp, jnp.logaddexp, (1, 1)),
    "igamma": Operation(special.gammainc, jsp.gammainc, (-1, 1), (0, 1)),
    "igammac": Operation(special.gammaincc, jsp.gammaincc, (1, -1), (0, 1)),
    "lgamma": Operation(special.gammaln, jsp.gammaln, poles=(0, -1, -2)),
    "digamma": Operation(special.digamma, jsp.digamma, poles=(0, -1, -2)),
    "bessel_i0e": Operation(special.i0e, jsp.i0e, (), (5e-324, 1)),
    "bessel_i1e": Operation(special.i1e, jsp.i1e, (), (-0.22, 0.22)),
    "bayes_shrinkage": Operation(
        numerics.bayes_shrinkage_numpy, numerics.bayes_shrinkage, (-1, 1), (0, 1)
    ),
}

#: Where the first argument must lie, for the functions that are not real everywhere.
DOMAINS = {
    **dict.fromkeys(["pow", "log"], (0, np.inf)),
    **dict.fromkeys(["asin", "acos", "atanh", "erf_inv"], (-1, 1)),
    "log1p": (-1, np.inf),
    "acosh": (1, np.inf),
}

#: Continuous functions with a corner.
KINKED = {
    "abs": Operation(np.abs, jnp.abs, (), (0, np.inf)),
    "max": Operation(np.maximum, jnp.maximum, (1, 1)),
    "min": Operation(np.minimum, jnp.minimum, (1, 1)),
}

#: Piecewise-constant functions: the only source of jumps, apart from poles.
STEPS = {
    "gt": _both(lambda xp: lambda a, b: 1.0 * xp.greater(a, b), (1, -1), (0, 1)),
    "eq": _both(lambda xp: lambda a, b: 1.0 * xp.equal(a, b), (), (0, 1)),
    "finite": _both(lambda xp: lambda a: 1.0 * xp.isfinite(a), (), (0, 1)),
    "sign": Operation(np.sign, jnp.sign, (1,), (-1, 1)),
    "floor": Operation(np.floor, jnp.floor, (1,)),
    "round": Operation(np.round, jnp.round, (1,)),
}

ELEMENTWISE = {
    **ANALYTIC,
    **KINKED,
    **STEPS,
    "where": _both(lambda xp: lambda condition, a, b: xp.where(condition != 0, a, b)),
}
