"""Derivatives of a simulated mean.

If the statistic is continuous, each draw is differentiated with its z held fixed (the pathwise
derivative). That misses the mass that crosses a jump, so otherwise X is held fixed and its density
is differentiated (the score function). This covers θ and the noise, but not a parameter that
moves the jump, which is refused.
"""

import functools
import math
from collections.abc import Callable
from typing import Any, NoReturn

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.custom_derivatives import SymbolicZero, zero_from_primal

from jshrink.inputs import is_traced
from jshrink.risk.simulation.job import Job, full_precision
from jshrink.risk.simulation.mapping import end_to_end, map_draws, map_rows
from jshrink.risk.simulation.sampler import Draw, Sampler
from jshrink.structure.poles import find_poles
from jshrink.structure.program import Traced, trace
from jshrink.structure.regularity import smoothness_fault

#: The values, their standard errors, the draws of each row, and the first block of those.
Outcome = tuple[Array, Array, Any, Any]

_REMEDY = "Smooth the function, or take differences of the simulated mean with one key."


def differentiable(
    run: Callable[[Job, Any], Outcome], job: Job, target: Any, most: int, heavy: bool
) -> Outcome:
    """``run(job, target)``, with derivatives for its values. It takes at most ``most`` draws.

    The derivatives come from plain values, over as many draws as the row with the most took.
    """
    leaves, tree = jax.tree.flatten((job, target))
    # Concrete leaves stay out of the arguments, so that the analysis can read them under jit.
    fixed = [None if is_traced(leaf) else leaf for leaf in leaves]
    traced = {i: leaf for i, leaf in enumerate(leaves) if fixed[i] is None}

    def rebuild(given: dict[int, Any]) -> tuple[Job, Any]:
        return jax.tree.unflatten(tree, [given.get(i, leaf) for i, leaf in enumerate(fixed)])

    @jax.custom_jvp
    def outcome(given: dict[int, Any]) -> Outcome:
        return run(*rebuild(given))

    def outcome_jvp(primals: Any, tangents: Any) -> tuple[Any, Any]:
        if heavy:
            raise ValueError(
                "The simulated mean has no reliable derivative: the function has a pole so strong "
                "that its variance, and perhaps its mean, is infinite. Bound it near the pole."
            )
        given = jax.tree.map(_as_array, _last_derivative(primals[0]))
        moving = {i: t for i, t in tangents[0].items() if not isinstance(t, SymbolicZero)}
        marks, _ = jax.tree.unflatten(tree, [i in moving for i in range(len(fixed))])
        by_score = _needs_score(rebuild(given)[0], marks)
        values, *rest = run(*rebuild(given))
        draws, start = jnp.asarray(rest[1].max()), rest[2]

        def mean(moved: dict[int, Any]) -> Array:
            return _surrogate(rebuild(given | moved)[0], values, start, draws, most, by_score)

        _, slopes = jax.jvp(mean, [{i: given[i] for i in moving}], [moving])
        return (values, *rest), (slopes, *zero_from_primal(rest, True))

    outcome.defjvp(outcome_jvp, symbolic_zeros=True)
    return outcome(traced)


def _as_array(value: Any) -> Any:
    """JAX hands a Python float to a derivative rule as it is."""
    return np.asarray(value, jax.typeof(value).dtype) if isinstance(value, float) else value


@jax.custom_jvp
def _last_derivative(arrays: Any) -> Any:
    return arrays


@_last_derivative.defjvp
def _refuse_second_derivative(primals: Any, tangents: Any) -> NoReturn:
    raise ValueError(
        "A simulated mean has first derivatives only: second ones would miss the mass at each "
        "kink. Take differences of its gradient, with one key."
    )


def _needs_score(job: Job, moving: Job) -> bool:
    """Whether the pathwise derivative would be wrong. Raises if the score function would be too."""
    if job.law is not None:
        _check_sampled(job, moving)
        return False
    statistic = job.statistic
    if not _fault(statistic):
        return False
    x = jax.ShapeDtypeStruct((job.d,), job.dtype)
    if name := _rough_input(statistic, x, x, [*moving.statistic.parameters, moving.theta]):
        raise ValueError(
            f"The derivative of this simulated mean would be wrong: {_fault(statistic)}, and "
            f"{name} that is being differentiated may move that place. {_REMEDY}"
        )
    return True


def _check_sampled(job: Job, moving: Job) -> None:
    """A user's sampler has no known density, so each draw must be continuous in what moves."""
    assert job.law is not None
    assert moving.law is not None
    key, row = (jax.ShapeDtypeStruct(a.shape, a.dtype) for a in job.law.program.argument_avals)
    whole = trace(_sampled, key, row, law=job.law, statistic=job.statistic)
    marks = [*moving.law.parameters, *moving.statistic.parameters, moving.theta]
    if name := _rough_input(whole, key, row, marks):
        raise ValueError(
            "The derivative of this simulated mean may be wrong: with its key held fixed, a draw "
            f"could not be shown to be continuous in {name} that is being differentiated. {_REMEDY}"
        )


def _sampled(key: Array, row: Array, law: Traced, statistic: Traced) -> Any:
    return statistic(*law(key, row))


def _rough_input(f: Traced, first: Any, theta: Any, moving: list[bool]) -> str | None:
    """Names a moving parameter, θ counting as the last, in which ``f`` may jump or blow up."""
    inputs = [*f.parameters, theta]
    for i in np.flatnonzero(moving):
        flat = jax.ShapeDtypeStruct((inputs[i].size,), inputs[i].dtype)
        in_input = trace(functools.partial(_vary, int(i)), flat, first, theta, statistic=f)
        if smoothness_fault(in_input) or find_poles(in_input):
            return "its argument theta" if inputs[i] is theta else "a parameter"
    return None


def _fault(statistic: Traced) -> str | None:
    """Why the pathwise derivative is wrong, if it is."""
    if fault := smoothness_fault(statistic):
        return fault.message
    walls = [pole for pole in find_poles(statistic) if pole.codimension == 1]
    return "it has a pole along a surface" if walls else None


def _vary(i: int, flat: Array, x: Array, theta: Array, statistic: Traced) -> Any:
    """The statistic as a function of its i-th parameter, θ counting as the last."""
    inputs = [*statistic.parameters, theta]
    inputs[i] = flat.reshape(inputs[i].shape)
    return Traced(statistic.program, tuple(inputs[:-1]))(x, inputs[-1])


@functools.partial(jax.jit, static_argnames=("most", "by_score"))
@full_precision()
def _surrogate(
    job: Job, centre: Array, start: Array, draws: Array, most: int, by_score: bool
) -> Array:
    """A function of the job whose first derivative is that of the mean, over the same draws."""
    sampler = Sampler.of(lax.stop_gradient(job) if by_score else job)
    size, n = job.block_size, draws.astype(job.dtype)
    log_density = _log_density(job) if by_score else None

    def term(row: Array, draw: Draw) -> tuple[list[Array], Array | None]:
        if log_density is None:
            x, theta, weight = sampler.point(row, draw)
            return job.values(x, theta), weight
        still = lax.stop_gradient(row)
        noise, weight = sampler.observe(still, draw)
        log_p = log_density(noise + (still - row))
        # The centre is the mean of these same draws, which n/(n − 1) makes up for.
        ratio = 1 + (log_p - lax.stop_gradient(log_p)) * n / (n - 1)
        return job.values(still + noise, row), ratio if weight is None else weight * ratio

    def block_sum(i: Array) -> Array:
        block = sampler.block(start + i)
        used = jnp.arange(size, dtype=draws.dtype) < draws - i.astype(draws.dtype) * size

        def row(pair: tuple[Array, Array]) -> Array:
            at = functools.partial(term, pair[0])
            leaves, weights = map_draws(sampler, at, block, differentiable=True)
            terms = end_to_end(leaves)
            if weights is not None:
                terms = weights[None] * (terms - pair[1][:, None])
            return terms @ (used.astype(job.dtype) / n)

        return map_rows(job, jax.checkpoint(row), (job.theta, centre))

    blocks = ((draws - 1) // size + 1).astype(np.int32)
    return _sum_blocks(block_sum, blocks, min(-(-most // size), 2**30), job.zeros())


def _log_density(job: Job) -> Callable[[Array], Array]:
    """The log density of the noise, up to a constant. It is NaN if there is no density."""
    if job.noise.cov is None:
        sigma = jnp.broadcast_to(job.noise.sigma, (job.d,))
        return lambda e: -jnp.sum((e / sigma) ** 2 / 2 + jnp.log(sigma))
    root = jnp.linalg.cholesky(job.noise.cov)
    whiten, log_det = jnp.linalg.inv(root), jnp.log(root.diagonal()).sum()
    return lambda e: -jnp.sum((whiten @ e) ** 2) / 2 - log_det


def _sum_blocks(f: Callable[[Array], Any], count: Array, most: int, zero: Any) -> Any:
    """Σ f(i) for i < count. Reverse mode recomputes the blocks and stores only 2√most indices."""
    side = math.isqrt(most - 1) + 1
    longest = _largest(count)

    def total(g: Callable[[Array], Any], first: Any, stride: int) -> Any:
        @jax.checkpoint
        def part(i: Array) -> Any:
            return lax.cond(i < longest, g, lambda i: zero, i)

        def step(so_far: Any, i: Array) -> tuple[Any, None]:
            return so_far + part(i), None

        return lax.scan(step, zero, first + stride * jnp.arange(side, dtype=np.int32))[0]

    def block(i: Array) -> Any:
        return jnp.where(i < count, f(i), 0)

    return total(lambda first: total(block, first, 1), 0, side)


@jax.custom_batching.custom_vmap
def _largest(count: Array) -> Array:
    """``count``; under vmap, its largest value, so that a ``cond`` on it can still skip work."""
    return count


_largest.def_vmap(lambda size, batched, count: (_largest(count.max()), False))
