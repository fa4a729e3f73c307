"""Paired comparisons of estimators, and the parts of one estimator's risk."""

import itertools
from collections.abc import Hashable, Mapping, Sequence
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jshrink.inputs import Data, namespace
from jshrink.noise import Estimator, Noise
from jshrink.results import tabular
from jshrink.risk.simulation.api import Loss, loss_of, trace_loss
from jshrink.risk.simulation.arguments import Sampler, Simulated, request_of, result_of
from jshrink.risk.simulation.design import Request, solve
from jshrink.structure.program import Traced, trace, trace_estimator

#: There is a difference for each pair.
_MOST_ESTIMATORS = 32


@tabular
class Comparison(NamedTuple):
    """Risks from shared draws, by the estimators' names or positions."""

    risk: dict[Any, Simulated]
    #: ``difference[a, b]`` is the risk of a less that of b: negative where a is better.
    difference: dict[tuple[Any, Any], Simulated]


@tabular
class RiskParts(NamedTuple):
    """The risk and its parts. The last three have one entry for each coordinate."""

    risk: Simulated
    squared_bias: Simulated
    variance: Simulated
    bias: Simulated
    coordinate_variance: Simulated
    coordinate_risk: Simulated


def compare(
    key: Array,
    estimators: Mapping[Any, Estimator] | Sequence[Estimator],
    theta: Data,
    *,
    draws: float | None = None,
    stderr: Data = None,
    sigma: Data = 1.0,
    cov: Data = None,
    sampler: Sampler | None = None,
    devices: Any = None,
    loss: Loss | None = None,
    controls: bool = True,
) -> Comparison:
    """The risks of several estimators on the same draws, and the differences between them.

    A difference has an error of its own, usually far below those of the two risks. ``estimators``
    is a dict or a list; the other arguments are those of `simulate`.

    >>> import jax, jshrink as js
    >>> rules = {"plain": js.james_stein, "plus": js.james_stein_plus}
    >>> gain = js.compare(jax.random.key(0), rules, [1.0] * 10).difference["plain", "plus"]
    >>> print(f"{gain.value:.2f}", gain.stderr < 0.003)
    0.10 True
    """
    request = request_of(key, theta, draws, stderr, sigma, cov, sampler, devices)
    named = _named(estimators)
    rules = [trace_estimator(f, request.x, request.noise) for f in named.values()]
    traced_loss = trace_loss(loss, request)
    if traced_loss and getattr(traced_loss.program.out, "shape", None) != ():
        raise ValueError("To be compared, a loss must return one number.")
    statistic = trace(_losses, request.x, request.x, rules=rules, loss=traced_loss)
    value, error, count = solve(request, statistic, controls, rules, None if loss else _paired)
    error = _without_rounding_noise(value, error, count, request.theta, len(rules))
    value, error, count = result_of(request, statistic, (value, error, count), controls)
    results = [Simulated(v, e, count) for v, e in zip(value, error, strict=True)]
    difference = dict(zip(itertools.combinations(named, 2), results[len(named) :], strict=True))
    difference |= {(b, a): s._replace(value=-s.value) for (a, b), s in difference.items()}
    return Comparison(dict(zip(named, results, strict=False)), difference)


def _named(estimators: Any) -> dict[Hashable, Estimator]:
    if not isinstance(estimators, Mapping | list | tuple):
        raise TypeError(f"estimators must be a dict or a list, not {estimators!r:.60}.")
    if not 2 <= len(estimators) <= _MOST_ESTIMATORS:
        raise ValueError(f"Compare 2 to {_MOST_ESTIMATORS} estimators, not {len(estimators)}.")
    return dict(estimators if isinstance(estimators, Mapping) else enumerate(estimators))


def _losses(x: Array, theta: Array, rules: list[Traced], loss: Traced | None) -> list[Array]:
    return _paired([loss_of(x, theta, rule, loss).astype(x.dtype) for rule in rules])


def _paired(losses: list[Array]) -> list[Array]:
    return losses + [a - b for a, b in itertools.combinations(losses, 2)]


@jax.jit(static_argnums=4)
def _without_rounding_noise(value: Array, stderr: Array, draws: Any, theta: Array, k: int) -> Array:
    """The errors, made infinite where two losses differed only by rounding in every draw.

    Such rules may still part on an event that no draw hit.
    """
    value = jax.lax.stop_gradient(value)
    a, b = np.triu_indices(k, 1)
    size = abs(value[:, a]) + abs(value[:, b])
    size += jnp.sqrt(size) * jax.lax.stop_gradient(abs(theta).max(1, keepdims=True))
    spread = abs(value[:, k:]) + stderr[:, k:] * jnp.sqrt(draws.astype(value.dtype))[:, None]
    unseen = spread <= 4 * jnp.finfo(value.dtype).eps * size
    return stderr.at[:, k:].set(jnp.where(unseen, jnp.inf, stderr[:, k:]))


def simulate_parts(
    key: Array,
    estimator: Estimator,
    theta: Data,
    *,
    draws: float | None = None,
    stderr: Data = None,
    sigma: Data = 1.0,
    cov: Data = None,
    sampler: Sampler | None = None,
    devices: Any = None,
    controls: bool = True,
) -> RiskParts:
    """The bias, the variance and the risk of each coordinate, and their totals.

    Each draw is two independent observations, with errors e and e′. Then e·e′ has the squared
    bias as its mean and ‖e − e′‖²/2 the variance, so both are unbiased and have errors of their
    own. The arguments are those of `simulate`.

    >>> import jax, jshrink as js
    >>> parts = js.simulate_parts(jax.random.key(0), lambda x: x / 2, [2.0, 4.0])
    >>> print(f"{parts.squared_bias.value:.1f} {parts.variance.value:.1f}")
    5.0 0.5
    """
    request = request_of(key, theta, draws, stderr, sigma, cov, sampler, devices)
    if request.prior:
        raise ValueError("Bias and variance need a fixed theta: the sampler must return x alone.")
    rule = trace_estimator(estimator, request.x, request.noise)
    twice = _doubled(request)
    statistic = trace(_parts, twice.x, twice.x, rule=rule)
    value, error, count = result_of(twice, statistic, solve(twice, statistic, controls), controls)
    return RiskParts(*(Simulated(v, e, count) for v, e in zip(value, error, strict=True)))


def _doubled(request: Request) -> Request:
    """The request for two independent observations, end to end."""
    xp = namespace(request.theta, request.noise)
    x = jax.ShapeDtypeStruct((2 * request.x.size,), request.x.dtype)
    sigma, cov = request.noise
    noise = Noise(
        xp.tile(sigma, 2) if sigma.ndim else sigma,
        None if cov is None else xp.kron(xp.eye(2, dtype=x.dtype), cov),
    )
    key = jax.ShapeDtypeStruct((2,), np.uint32)
    law = request.law and trace(_two_draws, key, x, law=request.law)
    return request._replace(theta=xp.tile(request.theta, (1, 2)), noise=noise, law=law, x=x)


def _two_draws(key: Array, row: Array, law: Traced) -> tuple[Array, Array]:
    keys = jax.random.key_data(jax.random.split(jax.random.wrap_key_data(key, impl="threefry2x32")))
    x, theta = jax.vmap(law)(keys, row.reshape(2, -1))
    return x.ravel(), theta.ravel()


def _parts(x: Array, theta: Array, rule: Traced) -> tuple[Array, ...]:
    d = len(x) // 2
    e, f = (rule(half).astype(x.dtype) - theta[:d] for half in (x[:d], x[d:]))
    risk, variance = (e**2 + f**2) / 2, (e - f) ** 2 / 2
    return risk.sum(), jnp.sum(e * f), variance.sum(), (e + f) / 2, variance, risk
