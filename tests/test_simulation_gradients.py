"""Derivatives of simulated means are right, or are refused."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from scipy import integrate, special, stats

import jshrink as js

KEY = jax.random.key(0)


def slope(f, at):
    return (f(at + 1e-4) - f(at - 1e-4)) / 2e-4


def assert_unbiased(gradient, exact, most):
    """The mean gradient over independent keys is within 4.5 of its small standard errors."""
    samples = np.array(jax.jit(jax.vmap(gradient))(jax.random.split(KEY, 32))).T
    error = samples.std(0, ddof=1) / 32**0.5
    assert np.all(error < most)
    assert np.all(abs(samples.mean(0) - np.array(exact)) < 4.5 * error)


def test_theta_sigma_and_a_parameter_with_a_target_error():
    """The risk of aX is a²σ² + (1 − a)²θ²."""

    def risk(key, theta, sigma, a):
        return js.simulate(key, lambda x: a * x, theta[None], sigma=sigma, stderr=0.01).value

    gradient = lambda key: jax.grad(risk, (1, 2, 3))(key, *jnp.array([3.0, 2.0, 0.25]))
    assert_unbiased(gradient, [2 * 0.75**2 * 3, 2 * 0.25**2 * 2, 2 * 0.25 * 4 - 2 * 0.75 * 9], 0.02)


def test_forward_mode_differentiates_the_very_same_draws():
    def risk(threshold):
        return js.simulate(KEY, lambda x: js.soft_threshold(x, threshold), [1.0], draws=101).value

    with jax.enable_x64(True):
        assert float(jax.jacfwd(risk)(0.7)) == pytest.approx(float(slope(risk, 0.7)), abs=1e-4)


def test_a_rule_that_jumps():
    def exact(theta, sigma):
        kept = lambda x: (theta**2 - (x - theta) ** 2) * stats.norm.pdf(x, theta, sigma)
        return sigma**2 + integrate.quad(kept, -1.5, 1.5)[0]

    def risk(key, theta, sigma):
        return js.simulate(key, lambda x: js.hard_threshold(x, 1.5), theta[None], sigma=sigma).value

    slopes = slope(lambda t: exact(t, 0.8), 1.0), slope(lambda s: exact(1.0, s), 0.8)
    assert_unbiased(lambda key: jax.grad(risk, (1, 2))(key, *jnp.array([1, 0.8])), slopes, 0.01)


def test_a_probability_under_correlated_noise():
    def chance(key, rho):
        cov = jnp.array([[1, rho], [rho, 1]])
        return js.expectation(key, lambda x, _: (x[0] > 0) & (x[1] > 0), [0, 0], cov=cov).value

    exact = slope(lambda rho: np.arcsin(rho) / (2 * np.pi), 0.5)
    assert_unbiased(lambda key: jax.grad(chance, 1)(key, 0.5), exact, 0.002)


def test_a_pole_that_moves():
    def risk(key, shift):
        rule = lambda x: js.james_stein(x, target=shift * jnp.ones(3))
        return js.simulate(key, rule, np.zeros(3), draws=20_000).value

    exact = slope(lambda shift: -special.hyp1f1(1, 1.5, -1.5 * shift**2), 0.6)
    assert_unbiased(lambda key: jax.grad(risk, 1)(key, 0.6), exact, 0.02)


@pytest.mark.parametrize(
    ("statistic", "words"),
    [
        (lambda x, theta, p: js.hard_threshold(x, p).sum(), "a parameter"),
        (lambda x, theta, p: (x > theta).sum(), "its argument theta"),
        (lambda x, theta, p: 1 / (x @ x), "pole"),
    ],
)
def test_what_cannot_be_right_is_refused(statistic, words):
    mean = lambda p: js.expectation(KEY, lambda *a: statistic(*a, p), p * jnp.ones(2)).value
    with pytest.raises(ValueError, match=words):
        jax.grad(mean)(1.0)


def test_second_derivatives_are_refused():
    with pytest.raises(ValueError, match="first derivatives only"):
        jax.hessian(lambda theta: js.simulate(KEY, jax.nn.relu, theta).value)(jnp.ones(2))


def test_a_gradient_leaves_no_tracer_behind():
    def gradient(rows):
        rule = lambda c: lambda x: x - c * x / (1.234 + x @ x)
        risk = lambda c: js.simulate(KEY, rule(c), np.ones((rows, 7)), draws=64).value.mean()
        return jax.jit(jax.grad(risk))

    first, second = gradient(1), gradient(2)
    assert first(1.0) == pytest.approx(float(second(1.0)), rel=1e-4)
    assert second(1.0) == second(1.0)
