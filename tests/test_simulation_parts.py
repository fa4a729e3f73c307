"""The generator, the probe's weights, the running moments and the layouts."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax.extend.random import threefry_2x32
from scipy import stats

import jshrink as js
from jshrink.risk.simulation import moments, probe, quantiles, streams
from jshrink.risk.simulation.job import Span
from jshrink.structure.layout import in_lanes, map_last


def test_the_hash_is_threefry():
    key, counters = jnp.array([7, 2**32 - 9], np.uint32), np.uint32([[5] * 9, range(9)])
    ours = streams.threefry(key, jnp.uint32(5), 9)
    np.testing.assert_array_equal(ours, threefry_2x32(key, jnp.asarray(counters)))


@pytest.mark.parametrize(("dtype", "tolerance"), [(np.float32, 2e-5), (np.float64, 1e-12)])
def test_normals(dtype, tolerance):
    """A block is 32 places along 4,096 lines, and each place gives a pair of draws."""
    with jax.enable_x64(True):
        stream, block = streams.open_stream(jax.random.key(0)), jnp.int32(3)
        z = np.asarray(jax.jit(lambda: streams.normal(stream, block, (2, 32, 4096), dtype))())
        seeds = np.array(jax.jit(lambda: [streams.threefry(k, block, 4096) for k in stream[:2]])())
    places = np.arange(32, dtype=np.uint32)[:, None]
    high, low = streams.splitmix(*seeds[0], places) >> 1, seeds[0, 1] >> 1
    radius = np.sqrt(-2 * np.log((high + (low + 0.5) / 2**31) / 2**31))
    pairs = radius * np.exp(2j * np.pi * (streams.splitmix(*seeds[1], places) + 0.5) / 2**32)
    assert np.quantile(abs(z - [pairs.real, pairs.imag]), 0.999) < tolerance
    assert stats.kstest(z.ravel(), "norm").pvalue > 0.001
    along_a_line = z.astype(float).reshape(64, -1)
    assert stats.kstest((along_a_line**2).sum(0), "chi2", (64,)).pvalue > 0.001
    assert stats.kstest(along_a_line.sum(0) / 8, "norm").pvalue > 0.001
    for second_difference in np.diff(z[0], 2, axis=0)[::10]:
        assert stats.kstest(second_difference / 6**0.5, "norm").pvalue > 0.001


@pytest.mark.parametrize(("dtype", "tolerance"), [(np.float32, 1e-6), (np.float64, 1e-11)])
def test_quantiles(dtype, tolerance):
    p, z = np.geomspace(2.0**-40, 0.499, 999).astype(dtype), np.linspace(-4, 5, 99).astype(dtype)
    with jax.enable_x64(True):
        np.testing.assert_allclose(
            jax.jit(quantiles.upper_normal)(p), stats.norm.isf(p.astype(float)), rtol=tolerance
        )
        for k in (9, 999, 10**8):
            series = quantiles.chi_square_series(k).astype(dtype)
            found = jax.jit(quantiles.chi_square)(z, dtype(k), series)
            middle = slice(None) if k < 10**6 else abs(z) < 4  # where SciPy is accurate
            exact = stats.chi2.isf(stats.norm.sf(z.astype(float)), k)
            np.testing.assert_allclose(
                np.asarray(found)[middle], exact[middle], rtol=tolerance + 3e-8
            )


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_the_logarithm(dtype):
    u = np.concatenate([np.geomspace(2.0**-72, 1, 9999), 1 - np.geomspace(1e-7, 0.5, 999)])
    u = u.astype(dtype)
    with jax.enable_x64(True):
        found = jax.jit(quantiles.log)(u)
    np.testing.assert_allclose(found, np.log(u.astype(float)), rtol=4 * np.finfo(dtype).eps)


@pytest.mark.parametrize("d", [1, 3, 50])
def test_the_weights_of_a_probe_give_tail_probabilities(d):
    n, theta = 8000 * (d + 9), np.float32([np.arange(d) % 3 - 1.0])
    z, axes = jax.random.normal(jax.random.key(0), (d, n)), probe.axes_of(theta)
    widen = jax.vmap(probe.widen, (-1, 0, None), -1)
    wide, weights = map(np.asarray, widen(z, jnp.arange(n, dtype=np.uint32), axes))
    squares, far = (wide**2).sum(0), stats.norm.isf(1e-5)
    for event in (
        wide[-1] > far,
        theta[0] @ wide > far * np.linalg.norm(theta),
        wide.sum(0) > far * d**0.5,
        squares > stats.chi2.isf(1e-5, d),
    ):
        error = (weights * event).std() / n**0.5
        assert abs((weights * event).mean() - 1e-5) < 4 * error < 1e-5
    assert abs(weights.mean() - 1) < 4 * weights.std() / n**0.5


@pytest.mark.parametrize("strata", [4, 16, 64])
def test_latin_hypercubes(strata):
    stream, shape = streams.open_stream(jax.random.key(0)), (5000, strata, 2)
    z = np.asarray(jax.jit(lambda: streams.latin(stream, jnp.int32(0), shape, 1, np.float32))())
    u = stats.norm.cdf(z.astype(float))
    assert abs(np.sort(u, 1) * strata - np.arange(strata)[:, None] - 0.5).max() < 0.5001
    for draw in (0, strata - 1):  # any one draw is a pair of independent normals
        cells = np.histogram2d(*u[:, draw].T, bins=8, range=[(0, 1)] * 2)[0]
        assert stats.chisquare(cells.ravel()).pvalue > 0.001
    assert (z[..., 0] * z[..., 1]).sum(1).var() < 1.5 * strata  # interactions do not pile up


def test_moments_over_five_billion_float32_values():
    """A million blocks of 5001 values, whose mean is 10⁵ times their spread and drifts."""
    values = (1e5 + np.random.default_rng(0).exponential(size=(2, 5001))).astype(np.float32)
    values[1] += 1
    blocks = moments.summarise(jnp.asarray(values), jnp.int32(5001))

    def step(i, total):
        return moments.merge(total, jax.tree.map(lambda a: a[i // 500_000], blocks))

    total = jax.lax.fori_loop(0, 10**6, step, moments.empty(jnp.float32(0)))
    exact = values.astype(float).ravel()
    assert sum(map(float, total.size)) == 5001 * 10**6
    assert sum(map(float, total.mean)) == pytest.approx(exact.mean(), abs=1e-5)
    assert moments.deviation(total) == pytest.approx(exact.std(), rel=1e-5)
    skewness = total.cubes / total.squares.high**1.5 * total.size.high**0.5
    assert skewness == pytest.approx(stats.skew(exact), rel=0.02)


def test_spans_count_past_int32():
    assert Span(*np.int32([0, 2**21 + 1, 7])).draws(4096, np.int64) == 2**33 + 7


@pytest.mark.parametrize(
    "f",
    [
        js.james_stein_plus,
        lambda x: (jnp.tile(x, 3).sum(), (jnp.tile(x, 4) > 0).sum()),
        lambda x: (jnp.sort(x)[1], jnp.argmax(x), 3.0, x[jnp.argmin(x)]),
        lambda x: jax.nn.softplus(jnp.outer(x, x)) @ jnp.arange(5.0) ** x,
        lambda x: jax.lax.cond(x[0] > 0, jnp.cumsum, lambda x: jnp.clip(x, 0, x.max()), x),
        lambda x: jax.lax.while_loop(lambda y: y @ y > 1, lambda y: y / 2, x),
    ],
)
def test_map_last_is_vmap(f):
    x = np.random.default_rng(0).normal(size=(5, 7)).astype(np.float32)
    ours, theirs = jax.jit(lambda x: (map_last(f, x), jax.vmap(f, -1, -1)(x)))(x)
    for a, b in zip(*map(jax.tree.leaves, (ours, theirs)), strict=True):
        np.testing.assert_allclose(a, b, rtol=1e-5, atol=1e-6)


@pytest.mark.parametrize("d", [12, 97, 100, 1000, 1031])
def test_long_reductions_in_both_layouts(d):
    def f(x):
        blocks = x[:12].reshape(3, 4)
        return x.sum(), x @ x, x.max(), x.min(), (x > 0).sum(), blocks.max(0), blocks.sum()

    x = np.random.default_rng(d).normal(size=(d, 3)).astype(np.float32)
    x[d // 2, 1], x[-1, 2] = np.nan, np.inf
    expected = [np.stack(parts, -1) for parts in zip(*map(f, x.T), strict=True)]
    for mapped in (lambda x: map_last(f, x), jax.vmap(lambda x: in_lanes(f, x), -1, -1)):
        for ours, theirs in zip(jax.jit(mapped)(x), expected, strict=True):
            np.testing.assert_allclose(ours, theirs, rtol=1e-5, atol=1e-5)


def test_one_key_gives_the_same_draws_in_either_layout():
    run = lambda f: js.expectation(jax.random.key(0), f, np.zeros(100), draws=300).value
    np.testing.assert_allclose(
        run(lambda x, _: jnp.roll(x, 1)), np.roll(run(lambda x, _: x), 1), atol=1e-6
    )


def test_x_is_the_same_number_in_every_step():
    theta = np.linspace(0.1, 1, 12).reshape(2, 6)
    largest = lambda x, _: jnp.any(x == x.max())
    assert (js.expectation(jax.random.key(0), largest, theta, sigma=0.7).value == 1).all()
