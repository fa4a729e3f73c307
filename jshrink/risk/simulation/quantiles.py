"""Normal and χ² quantiles as polynomials, which vectorise. They are fitted to SciPy's."""

import functools
import math
from typing import Any

import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from numpy.polynomial import chebyshev
from scipy import special

#: No generator here goes beyond this many standard deviations.
_FARTHEST = 9.6


def log(u: Array) -> Array:
    """log u, for a positive normal number. XLA's own spends half its time on other cases.

    With u = 2ᵏ·m and m within a factor of √2 of 1, it is k·log 2 + 2 artanh((m − 1)/(m + 1)).
    """
    whole, digits = np.dtype(f"int{8 * u.dtype.itemsize}"), jnp.finfo(u.dtype).nmant
    bits = lax.bitcast_convert_type(u, whole)
    k = (bits - np.array(0.5**0.5, u.dtype).view(whole)) >> digits
    m = lax.bitcast_convert_type(bits - (k << digits), u.dtype)
    s = (m - 1) / (m + 1)
    series = [2 / (2 * j + 1) for j in range(5 if u.dtype == np.float32 else 10)]
    return k.astype(np.int32).astype(u.dtype) * math.log(2) + s * polynomial(series, s * s)


def polynomial(coefficients: Any, t: Array) -> Array:
    """Σ coefficients[k] · tᵏ, by Estrin's scheme, whose steps need not wait for each other."""
    terms = list(coefficients)
    while len(terms) > 1:
        odd_one = terms[len(terms) // 2 * 2 :]
        terms = [a + b * t for a, b in zip(terms[::2], terms[1::2], strict=False)] + odd_one
        t = t * t
    return jnp.asarray(terms[0])


def upper_normal(p: Array) -> Array:
    """The z with P(Z > z) = p, for 2⁻⁷² < p ≤ ½.

    z/(1 − 2p) is a smooth function of w = −log 4p(1 − p) ∈ [0, 48], and so of 30/(w + 12) − 3/2.
    """
    t = 30 / (12 - log(4 * p * (1 - p))) - 1.5
    return (1 - 2 * p) * polynomial(_normal_series(15 if p.dtype == np.float32 else 27), t)


@functools.cache
def _normal_series(degree: int) -> list[float]:
    def ratio(t: Any) -> Any:
        w = 30 / (t + 1.5) - 12
        centre = np.sqrt(-np.expm1(-w))  # 1 − 2p
        return -special.ndtri(np.exp(-w) / (2 + 2 * centre)) / centre

    return list(chebyshev.cheb2poly(chebyshev.chebinterpolate(ratio, degree)).tolist())


def chi_square(z: Array, degrees: Array, series: Array) -> Array:
    """The χ² value with the same quantile as the normal ``z``."""
    return degrees * (1 + polynomial(series, z / _FARTHEST)) ** 3


def chi_square_series(degrees: int) -> np.ndarray:
    """What `chi_square` needs for 9 or more degrees of freedom k.

    (χ²/k)^⅓ = 1 − c + √c·P(z), where c = 2/9k and P(z) → z (Wilson and Hilferty). P has stopped
    changing by k = 10⁶, beyond which SciPy's tails lose digits.
    """
    k = min(degrees, 10**6)
    c, c_fitted = 2 / (9 * degrees), 2 / (9 * k)

    def excess(t: Any) -> Any:
        tail = special.ndtr(-abs(t) * _FARTHEST)
        half = np.where(t < 0, special.gammaincinv(k / 2, tail), special.gammainccinv(k / 2, tail))
        return (np.cbrt(2 * half / k) - 1 + c_fitted) * (c / c_fitted) ** 0.5 - c

    return chebyshev.cheb2poly(chebyshev.chebinterpolate(excess, 31))
