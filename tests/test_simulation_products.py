"""A sweep shares the linear steps with which a rule begins."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax.scipy.sparse.linalg import cg

import jshrink as js
from jshrink.structure.products import size_of_products
from jshrink.structure.program import trace

D = 6
A = (np.eye(D) + np.random.default_rng(0).normal(size=(D, D)) / 5).astype(np.float32)
THETA = np.outer([0, 1, -3], np.arange(D)).astype(np.float32)


@pytest.mark.parametrize(
    ("statistic", "shared"),
    [
        (lambda x, t: A @ jnp.tanh(x @ A), D),
        (lambda x, t: jnp.tanh(A @ (A @ (x - t + 1)[::-1] / 3 - x.mean())), 2 * D),
        (lambda x, t: abs(jnp.fft.rfft(x)), D // 2 + 1),
        (lambda x, t: jnp.sin(jnp.linalg.solve(A, x) + jnp.cumsum(x)), 2 * D),
        (lambda x, t: jnp.sin(jnp.convolve(x, A[0, :3], "same")), D),
        (lambda x, t: A @ jnp.where(np.arange(D) > 2, x, 1), D),
        (lambda x, t: A @ (x * t), 0),
        (lambda x, t: A @ jnp.where(x > 0, x, 0), 0),
        (lambda x, t: A @ x[jnp.argsort(t)], 0),
        (lambda x, t: A @ x.astype(jnp.bfloat16).astype(x.dtype), 0),
        (lambda x, t: A @ x.astype(int), 0),
        (lambda x, t: jnp.linalg.solve(jnp.eye(D) + jnp.outer(x, x), A[0]), 0),
        (lambda x, t: cg(A @ A.T, x, maxiter=2)[0], 0),
    ],
)
def test_a_sweep_equals_its_rows(statistic, shared):
    assert size_of_products(trace(statistic, THETA[0], THETA[0]).program, False) == shared
    run = lambda theta: js.expectation(jax.random.key(0), statistic, theta, draws=50, sigma=2).value
    np.testing.assert_allclose(run(THETA), list(map(run, THETA)), rtol=1e-4, atol=1e-4)


@pytest.mark.parametrize("d", [20, 600])
def test_thresholding_in_a_basis_has_the_risk_of_thresholding(d):
    q = np.linalg.qr(np.random.default_rng(0).normal(size=(d, d)))[0].astype(np.float32)
    theta = np.outer([0, 2], np.cos(np.arange(d))).astype(np.float32)
    soft = lambda x: js.soft_threshold(x, 1.0)
    found = js.simulate(jax.random.key(0), lambda x: q @ soft(x @ q), theta, draws=2000)
    assert np.all(abs(found.value - js.risk(soft, theta @ q)) < 4 * found.stderr)


def test_sharing_breaks_no_tie():
    tied = lambda x, _: (jnp.cumsum(A[0] * x) > A[0] * x)[0]
    assert not js.expectation(jax.random.key(0), tied, THETA + 0.3, draws=200).value.any()
    in_a_basis = lambda x, t: jnp.sum((A @ js.hard_threshold(x @ A, 1.0) - t) ** 2)
    assert size_of_products(trace(in_a_basis, THETA[0], THETA[0]).program, True) == D
