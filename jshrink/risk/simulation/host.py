"""The small arithmetic between runs of the loop, which a plain call need not compile."""

import functools
from collections.abc import Callable
from typing import Any, TypeVar, cast

import jax
import jax.numpy as jnp
import numpy as np

from jshrink.inputs import is_traced

F = TypeVar("F", bound=Callable[..., Any])
T = TypeVar("T")


def numpy_unless_traced(f: F) -> F:
    """``jax.jit(f)`` under a transform. Otherwise ``f`` is given NumPy arrays.

    Compiling all such functions would take as long as compiling the loop itself.
    """
    compiled = jax.jit(f)

    @functools.wraps(f)
    def call(*args: Any) -> Any:
        if is_traced(args):
            return compiled(*args)
        with np.errstate(all="ignore"):
            return f(*jax.tree.map(np.asarray, args))

    return cast(F, call)


def either(condition: Any, yes: Callable[[], T], no: Callable[[], T]) -> T:
    """``yes() if condition else no()``, for a condition that may be traced."""
    if is_traced(condition):
        return cast(T, jax.tree.map(functools.partial(jnp.where, condition), yes(), no()))
    return yes() if condition else no()
