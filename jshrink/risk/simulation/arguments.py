"""Checking the arguments that the public functions share, and shaping their results."""

import functools
import inspect
import itertools
import numbers
import warnings
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jshrink.inputs import Data, as_float, is_traced
from jshrink.noise import Noise
from jshrink.results import tabular
from jshrink.risk.simulation import meshes, rounding, streams
from jshrink.risk.simulation.design import STRATA, Request
from jshrink.structure.program import Traced, trace

#: The default number of draws, and the default limit on them when ``stderr`` is given.
DRAWS, MOST_DRAWS = 10**5, 10**8

#: From a key and a row of ``theta`` to X, or to the pair (X, θ).
Sampler = Callable[[Array, Array], Any]


@tabular
class Simulated(NamedTuple):
    """A Monte Carlo mean. ``value ± 1.96 * stderr`` is a 95% interval for the true one."""

    value: Any
    #: Infinite where no interval would be valid.
    stderr: Any
    #: The number of draws averaged; one for each row if the rows stopped by themselves.
    draws: Any


def request_of(
    key: Array,
    theta: Data,
    draws: Any,
    stderr: Data,
    sigma: Data,
    cov: Data,
    sampler: Sampler | None,
    devices: Any,
) -> Request:
    stream = meshes.whole(streams.open_stream(streams.as_key(key)))
    theta = meshes.whole(as_float(theta, "theta"))
    if theta.ndim not in (1, 2) or theta.size == 0:
        raise ValueError(f"theta must have shape (d,) or (n, d), with n, d ≥ 1, not {theta.shape}.")
    if theta.dtype.itemsize < 4:
        theta = theta.astype(np.float32)
    x = jax.ShapeDtypeStruct(theta.shape[-1:], theta.dtype)
    rows, law, drawn = theta.reshape(-1, x.size), None, False
    if sampler is not None:
        law, drawn = _trace_sampler(sampler, x)
        x = law.program.out[0]
    noise = Noise.of(x, sigma, cov)
    rounding.check(theta, noise.sigma if law is None else 0)
    target = None if stderr is None else _as_target(stderr, theta.dtype)
    most, mesh = (
        _as_draws(draws, x.size, target),
        meshes.as_mesh(devices, meshes.surrounding(stream, theta)),
    )
    return Request(stream, rows, noise, law, mesh, most, target, x, theta.ndim == 1, drawn)


def result_of(request: Request, statistic: Traced, found: Any, thrifty: bool = False) -> Simulated:
    """The rows and entries that were ``found``, in the shape of the statistic."""
    value, stderr, draws = found
    most = draws.max() if is_traced(draws) else int(draws.max())
    checkable = request.target is not None and not is_traced(stderr)
    if checkable and not np.all(np.asarray(stderr) <= request.target):
        capped = most > request.draws - STRATA
        warnings.warn(
            f"A standard error is still above stderr={request.target:g} after {most:,} draws. "
            + ("Allow more with draws=." if capped else "More would not reduce it."),
            RuntimeWarning,
            stacklevel=3,
        )
    shapes = tuple(out.shape for out in jax.tree.leaves(statistic.program.out))
    value, stderr = map(
        statistic.program.out_tree.unflatten, _into_leaves(value, stderr, shapes, request.single)
    )
    by_row = thrifty and request.target is not None and not request.single
    return Simulated(value, stderr, draws if by_row else most)


@functools.partial(jax.jit, static_argnums=(2, 3))
def _into_leaves(value: Array, stderr: Array, shapes: Any, single: bool) -> list[list[Array]]:
    cuts = list(itertools.accumulate(int(np.prod(shape)) for shape in shapes))[:-1]
    lead = () if single else value.shape[:1]
    return [
        [part.reshape(lead + s) for part, s in zip(jnp.split(a, cuts, 1), shapes, strict=True)]
        for a in (value, stderr)
    ]


def trace_pair(f: Any, x: Any, noise: Noise, name: str, arguments: str, hint: str = "") -> Traced:
    """A user's function of two vectors, told about the noise if it asks."""
    if not callable(f):
        raise TypeError(f"A {name} is a function of {arguments}, not {f!r:.60}.")
    keywords = noise.keywords(f)
    try:
        inspect.signature(f).bind(x, x, **keywords)
    except TypeError:
        raise TypeError(f"The {name} must take two arguments, {arguments}.{hint}") from None
    traced = trace(f, x, x, **keywords)
    leaves = jax.tree.leaves(traced.program.out)
    if not sum(leaf.size for leaf in leaves):
        raise TypeError(f"The {name} returns no array to average.")
    if any(jnp.issubdtype(leaf.dtype, jnp.complexfloating) for leaf in leaves):
        raise TypeError(f"The {name} returns complex numbers; return their two parts instead.")
    return traced


def _trace_sampler(sampler: Sampler, row: Any) -> tuple[Traced, bool]:
    """The sampler as a function that gives X and θ, and whether it draws θ."""
    key = jax.ShapeDtypeStruct((2,), np.uint32)
    try:
        inspect.signature(sampler).bind(key, row)
    except TypeError:
        raise TypeError("The sampler must be a function of a key and theta.") from None
    inner = trace(lambda key, row: sampler(_as_key(key), row), key, row)
    out = inner.program.out
    parts = out if isinstance(out, tuple | list) else (out, row)
    shapes = [getattr(part, "shape", None) for part in parts]
    if len(shapes) != 2 or shapes[0] != shapes[1] or len(shapes[0] or ()) != 1:
        raise ValueError(
            "The sampler must return one observation x with the shape of theta, or a pair "
            f"(x, theta) of vectors of one length; it gave shapes {shapes}."
        )
    if any(jnp.issubdtype(part.dtype, jnp.complexfloating) for part in parts):
        raise TypeError("The sampler returns complex numbers.")
    return trace(_pair, key, row, sampler=inner), parts is out


def _as_key(words: Array) -> Array:
    return jax.random.wrap_key_data(words, impl="threefry2x32")


def _pair(key: Array, row: Array, sampler: Traced) -> tuple[Array, Array]:
    drawn = sampler(key, row)
    x, theta = drawn if isinstance(drawn, tuple | list) else (drawn, row)
    return x.astype(row.dtype), theta.astype(row.dtype)


def _as_target(stderr: Data, dtype: Any) -> Any:
    target = as_float(stderr, "stderr").astype(dtype)
    if target.ndim or not (is_traced(target) or target > 0):
        raise ValueError(f"stderr must be one positive number, not {stderr!r:.60}.")
    return target


def _as_draws(draws: Any, d: int, target: Any) -> int:
    if draws is None:
        return int(np.clip(10**8 // d, 100, DRAWS)) if target is None else MOST_DRAWS
    if is_traced(draws):
        raise TypeError("draws cannot be traced; under jax.jit, name it in static_argnames.")
    count = np.asarray(draws).tolist()
    if isinstance(count, bool) or not isinstance(count, numbers.Real):
        raise TypeError(f"draws must be a whole number, not {draws!r:.60}.")
    if not float(count) >= 1 or count % 1 != 0:
        raise ValueError(f"draws must be a whole number, at least 1, not {draws}.")
    return int(float(count))
