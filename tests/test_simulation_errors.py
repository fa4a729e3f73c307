"""Standard errors are never too small."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from scipy import linalg, special, stats

import jshrink as js

KEY = jax.random.key(0)
SEEDS = 1000


def over_seeds(run):
    """Values, standard errors and draws from many keys."""
    keys = jax.random.split(KEY, SEEDS)
    return js.Simulated(*map(np.array, zip(*map(run, keys), strict=True)))


def assert_covers(results, exact, most=0.975):
    """95% within 3.5 binomial standard errors, and no bias."""
    errors = results.value - exact
    coverage = np.mean(abs(errors) <= 1.96 * results.stderr, 0)
    assert np.all((coverage > 0.926) & (coverage <= most)), coverage
    assert np.all(abs(errors.mean(0)) <= 4 * errors.std(0) / SEEDS**0.5)


def james_stein_risk(d, k, distance):
    """For a target of codimension k."""
    return d - (k - 2) * special.hyp1f1(1, k / 2, -np.square(distance) / 2)


@pytest.mark.parametrize("d", [3, 4])
def test_james_stein_where_its_variance_is_infinite(d):
    distances, sigma, target = np.array([0, 1, 3, 30]), 0.01, np.linspace(1, 2, d)
    theta = target + sigma * distances[:, None] / d**0.5
    rule = lambda x, sigma: js.james_stein(x, sigma, target)
    results = over_seeds(lambda key: js.simulate(key, rule, theta, sigma=sigma, draws=2000))
    assert_covers(results, sigma**2 * james_stein_risk(d, d, distances))


def test_a_pole_along_a_subspace():
    def toward_the_mean(x):
        u = x - x.mean()
        return x - u / (u @ u)

    results = over_seeds(lambda key: js.simulate(key, toward_the_mean, np.full(4, 5), draws=2000))
    assert_covers(results, james_stein_risk(4, 3, 0))


def test_a_pole_under_correlated_noise():
    root = np.array([[100.0, 0, 0], [0.5, 1, 0], [0.01, 0, 0.01]])
    whiten = np.linalg.inv(root)
    inverse_s = lambda x, _: 1 / jnp.sum((whiten @ x) ** 2)
    run = lambda key: js.expectation(key, inverse_s, np.zeros(3), cov=root @ root.T, draws=2000)
    assert_covers(over_seeds(run), 1.0)


def test_an_infinite_mean_has_an_infinite_error():
    result = js.expectation(KEY, lambda x, _: (1 / (x @ x), 1 / x[0], x[1]), np.zeros(2))
    assert np.isinf(result.stderr[:2]).all()
    assert result.stderr[2] < 0.01


def test_a_pole_that_noiseless_coordinates_make_too_strong():
    result = js.expectation(KEY, lambda x, _: 1 / (x @ x), np.zeros(3), sigma=[1, 1, 0])
    assert result.stderr == np.inf


@pytest.mark.parametrize("draws", [30, 1000])
def test_smooth_kinked_and_jumping_statistics(draws):
    def statistic(x, _):
        return jnp.array([x[0], x @ x, jnp.maximum(x[0], 0), x[0] * (x[0] > 0.5)])

    results = over_seeds(lambda key: js.expectation(key, statistic, np.zeros(5), draws=draws))
    assert_covers(results, [0, 5, stats.norm.pdf(0), stats.norm.pdf(0.5)])


def test_rare_events():
    chances = np.array([0.3, 1, 2.5, 4, 8]) / 1000
    theta = stats.norm.ppf(chances)[:, None]
    results = over_seeds(lambda key: js.expectation(key, lambda x, _: x[0] > 0, theta, draws=1000))
    assert_covers(results, chances, most=1)


def test_an_event_that_no_draw_hit():
    def statistic(x, theta):
        return x[0] > 7, jnp.where(x[0] > 7, 1e15, 0), jax.nn.relu(x[0] - 7), 0 * x[0]

    value, stderr, draws = js.expectation(KEY, statistic, [0.0])
    assert value == (0, 0, 0, 0)
    assert 1.96 * stderr[0] == pytest.approx(3 / draws, rel=0.02)  # the rule of three
    assert stderr[1] == pytest.approx(1e15 * float(stderr[0]), rel=1e-3)
    assert stderr[2:] == (np.inf, 0)


def test_nan_and_infinity_are_reported():
    statistic = lambda x, _: (jnp.sqrt(x[0] + 4), jnp.where(x[0] > 4, jnp.inf, 1))
    value, stderr, _ = js.expectation(KEY, statistic, [0.0], draws=10**6)
    np.testing.assert_array_equal([value, stderr], [[np.nan, np.inf], [np.inf, np.inf]])


def test_rounding_of_theta_plus_noise():
    above = jax.jit(lambda theta, sigma: js.expectation(KEY, jnp.greater, theta, sigma=sigma))
    value, stderr, _ = jax.tree.map(np.ravel, above(np.array([[0], [1e6], [1e8]]), 1.0))
    assert abs(value[1] - 0.5) > 4 * stderr[0]  # rounding has biased it
    assert abs(value[1] - 0.5) < 1.96 * stderr[1]
    assert np.isnan(value[2])
    assert np.isnan(above(np.zeros((3, 1)), -1.0).value).all()


@pytest.mark.parametrize("sigma", [1e-15, 1e15])
def test_values_whose_squares_leave_float32(sigma):
    value, stderr, _ = js.simulate(KEY, js.mle, np.zeros(2), sigma=sigma)
    unscaled = js.simulate(KEY, js.mle, np.zeros(2))
    assert float(stderr) / sigma**2 == pytest.approx(float(unscaled.stderr), rel=0.01)
    assert abs(value - 2 * sigma**2) < 4 * stderr


def test_stopping_at_a_standard_error():
    """The second row is a rare event, for which stopping early is most tempting."""
    theta, exact = np.array([[-1.0], [-3.0]]), stats.norm.cdf([-1, -3])
    for row, target in ((0, 1.5e-3), (1, 1.5e-4)):
        run = lambda key: js.expectation(key, above_zero, theta[row], stderr=target)  # noqa: B023
        results = over_seeds(run)
        assert results.stderr.max() <= target
        needed = exact[row] * (1 - exact[row]) / target**2
        assert np.median(results.draws) < 2 * needed or jax.default_backend() != "cpu"
        assert_covers(results, exact[row])


def above_zero(x, theta):
    return x[0] > 0


def test_stopping_serves_every_row_and_works_under_jit():
    run = lambda theta: js.expectation(KEY, lambda x, _: x[0] ** 2, theta, stderr=0.02)
    theta = np.array([[0.0], [5.0]])
    plain, jitted = run(theta), jax.jit(run)(theta)
    assert np.all(plain.stderr < 0.02)
    assert plain.draws == jitted.draws
    np.testing.assert_allclose(plain.value, jitted.value, rtol=1e-6)


def test_stopping_at_the_cap_is_announced():
    with pytest.warns(RuntimeWarning, match="draws="):
        result = js.expectation(KEY, above_zero, [0.0], stderr=1e-6, draws=123_456)
    assert result.draws == 123_456
    assert result.stderr == pytest.approx(0.5 / 123_456**0.5, rel=0.01)


def test_a_jump_that_few_draws_miss_is_still_in_the_error():
    rule, theta = lambda x: js.hard_threshold(x, 2.5), np.array([[0.0], [5.0]])
    run = lambda key: js.simulate(key, rule, theta, draws=100)[:2]
    value, stderr = jax.lax.map(run, jax.random.split(jax.random.key(0), 1000))
    covered = np.mean(abs(value - js.risk(rule, theta)) <= 1.96 * stderr, axis=0)
    assert np.all(abs(covered - 0.95) < 4 * (0.95 * 0.05 / 1000) ** 0.5)


@pytest.mark.parametrize(
    ("rule", "theta"),
    [
        (lambda x: x - jnp.clip(x - 0.3, -5, 5), np.full(5, 0.3)),  # varies by rounding alone
        (lambda x: js.soft_threshold(x, 4.5), np.zeros(10)),  # a few draws pass the kink
    ],
)
def test_a_few_tiny_losses_do_not_vouch_for_the_rest(rule, theta):
    exact = js.risk(rule, theta)
    for seed in range(20):
        found = js.simulate(jax.random.key(seed), rule, theta)
        assert abs(found.value - exact) < 3 * found.stderr


def test_a_few_hits_in_directions_that_no_probe_takes():
    q, soft = linalg.hadamard(16).astype(np.float32) / 4, lambda x: js.soft_threshold(x, 4.0)
    rule, theta = lambda x: q @ soft(q @ x), np.zeros(16)
    for draws, finite in (200, 0), (20_000, 1):
        runs = [js.simulate(key, rule, theta, draws=draws) for key in jax.random.split(KEY, 200)]
        value, stderr, _ = map(np.array, zip(*runs, strict=True))
        assert np.mean(abs(value - js.risk(soft, theta)) <= 1.96 * stderr) > 0.92
        assert np.isfinite(stderr).mean() == pytest.approx(finite, abs=0.05)


def leaky(x):
    """Its rare large losses hide among ordinary small ones."""
    return x / 1000 + js.soft_threshold(x, 3.7)


@pytest.mark.parametrize(
    ("rule", "d", "options"),
    [
        (leaky, 3, {"draws": 100}),
        (leaky, 3, {"draws": 10_000}),
        (leaky, 600, {"draws": 30}),
        (leaky, 3, {"stderr": 2e-5}),
        (lambda x: js.soft_threshold(x, 4.0), 3, {"controls": False}),
        (lambda x: x**9 / (x**8 + 4.5**8), 3, {"draws": 1000}),
        (lambda x: x / 1000 + x * jnp.maximum(0, 1 - 165 / (x @ x)), 100, {"draws": 100}),
    ],
)
def test_losses_too_rare_to_be_drawn_are_in_the_error(rule, d, options):
    """An interval from the draws alone would cover far too seldom."""
    theta = np.zeros(d, np.float32)
    runs = [js.simulate(key, rule, theta, **options) for key in jax.random.split(KEY, 200)]
    value, stderr, _ = map(np.array, zip(*runs, strict=True))
    exact = js.risk(rule, theta)
    assert np.mean(abs(value - exact) <= 1.96 * stderr) > 0.95 - 3 * (0.95 * 0.05 / 200) ** 0.5
    assert np.median(stderr) < min(2 * exact, options.get("stderr", np.inf))


def test_a_lone_hit_is_in_the_error():
    """With 0.17 hits expected, 1.96 true standard deviations cover only 84%."""
    rule, theta = lambda x: js.hard_threshold(x, 2.5), np.zeros(1)
    runs = [js.simulate(key, rule, theta, draws=14) for key in jax.random.split(KEY, 200)]
    value, stderr, _ = map(np.array, zip(*runs, strict=True))
    assert np.mean(abs(value - js.risk(rule, theta)) <= 1.96 * stderr) > 0.93


def test_rare_passes_of_a_kink_under_another_law():
    sampler = lambda key, theta: jax.random.normal(key, theta.shape)
    run = lambda f, **options: js.expectation(KEY, f, [0.0], draws=20_000, **options)
    assert run(lambda x, _: jax.nn.relu(x[0] - 4) ** 2, sampler=sampler).stderr == np.inf
    counts = run(lambda x, _: x[0], sampler=lambda key, _: jax.random.poisson(key, 1e-3, (1,)))
    assert counts.stderr == pytest.approx((1e-3 / 20_000) ** 0.5, rel=0.4)


def test_a_constant_estimator_has_its_exact_risk():
    found = js.simulate(jax.random.key(0), jnp.zeros_like, np.ones(3))
    assert found.value == 3
    assert found.stderr < 1e-5
