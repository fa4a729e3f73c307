"""Random numbers indexed by block, so that it does not matter who computes which block.

``jax.random.normal`` would take most of a simulation's time on a CPU, and in float32 it stops at
5.4 standard deviations. Here JAX's own hash, Threefry, seeds short lines of the SplitMix kind,
which feed the Box–Muller transform or the normal quantile in vectorised loops.
"""

import math
import operator
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jshrink.inputs import namespace
from jshrink.risk.simulation import quantiles
from jshrink.risk.simulation.host import numpy_unless_traced

#: The most pairs of normal draws that come from one seed.
_LINE = 32


def as_key(key: Any) -> Array:
    """``key`` as one new-style JAX key."""
    dtype: Any = getattr(key, "dtype", None)
    if dtype == np.uint32 and key.ndim > 0:
        key = jax.random.wrap_key_data(key)
    elif dtype is None or not jax.dtypes.issubdtype(dtype, jax.dtypes.prng_key):
        raise TypeError(
            f"The first argument must be a JAX key, such as jax.random.key(0), not {key!r:.60}."
        )
    if key.ndim:
        raise ValueError(f"Pass one key, not {key.size}; map over several with jax.vmap.")
    return key


def open_stream(key: Array) -> Array:
    """Hash keys for three independent purposes: sizes, angles or orders, and uniforms."""
    return _hashed(jax.random.key_data(key))


@numpy_unless_traced
def _hashed(words: Array) -> Array:
    """Six words from a key of any length. ``jax.random.bits`` would take 0.15 s to compile."""
    xp = namespace(words)
    state = xp.zeros(2, np.uint32)
    for pair in xp.concatenate([words, state[: len(words) % 2]]).reshape(-1, 2):
        state = operator.xor(*threefry(state[:2] ^ pair, np.zeros((), np.uint32), 6))
    return state.reshape(3, 2)


def uniform(stream: Array, block: Array, shape: tuple[int, ...], dtype: Any) -> Array:
    """A block's uniform draws on (0, 1), independent of its normal draws."""
    return _uniform(*threefry(stream[2], block, math.prod(shape)), dtype).reshape(shape)


def normal(stream: Array, block: Array, shape: tuple[int, ...], dtype: Any) -> Array:
    """A block's standard normal draws: pairs √(−2 log U)·(cos A, sin A), for a uniform angle A."""
    size = math.prod(shape)
    lines = 1 << ((size - 1) // (2 * _LINE)).bit_length()
    (first, second), (step, other_step) = _seeds(stream, block, (1, lines))
    place = lax.broadcasted_iota(np.uint32, (-(-size // (2 * lines)), lines), 0)
    # Any one word of a line is independent of its step, which so can serve as the low bits.
    u = _uniform(splitmix(first, step, place), step, dtype)
    radius, angle = jnp.sqrt(-2 * quantiles.log(u)), splitmix(second, other_step, place)
    # A loop, since XLA would fuse a broadcast with the reshape into code that is not vectorised.
    z = lax.map(lambda turn: radius * _cosine(angle - turn, dtype), np.array([0, 2**30], np.uint32))
    return z.ravel()[:size].reshape(shape)


def latin(stream: Array, block: Array, shape: tuple[int, int, int], axis: int, dtype: Any) -> Array:
    """Standard normal draws, of which those along ``axis`` fall one in each equally likely stratum.

    Each line along the axis has random words of its own, so different lines are independent.
    Within a line, the positions in any two strata are independent, which fixes the variance.
    The length of the axis is a power of two, up to 64.
    """
    strata, line = shape[axis], (*shape[:axis], 1, *shape[axis + 1 :])
    (start, order), (step, _) = _seeds(stream, block, line)
    place = shuffle(lax.broadcasted_iota(np.uint32, shape, axis), order, strata)
    bits = splitmix(start, step, place)
    within, stratum = _float(bits, dtype), _float(place, dtype)
    z = quantiles.upper_normal((stratum + (within + 0.5) * 2.0**-31) / strata)
    return jnp.where(place & 1, z, -z)


def _seeds(stream: Array, block: Array, lines: tuple[int, ...]) -> Any:
    """Two by two words for each line. A loop, so that XLA computes them once and not per draw."""
    words = lax.map(lambda key: threefry(key, block, math.prod(lines)), stream[:2])
    return [word.reshape(2, *lines) for word in words]


def splitmix(start: Array, step: Array, place: Array) -> Array:
    """The word at ``place`` along a line: a mixing bijection of start + place·step.

    With a random start and step, any two words of a line are independent but for a few bits. The
    mixer is the last step of MurmurHash3.
    """
    word = start + place * step
    word = (word ^ word >> 16) * np.uint32(0x85EBCA6B)
    word = (word ^ word >> 13) * np.uint32(0xC2B2AE35)
    return word ^ word >> 16


def shuffle(index: Array, order: Array, size: int) -> Array:
    """A permutation of 0, ..., size − 1, chosen by the random bits ``order``.

    Every step is one to one. The last makes the result uniform, whatever the others do.
    """
    half = size.bit_length() // 2
    for shift in (0, 12):
        index = (index + (order >> shift)) * (order >> (shift + 6) | 1) & (size - 1)
        index ^= index >> half
    return (index + (order >> 24)) & (size - 1)


def keys(stream: Array, block: Array, size: int) -> Array:
    """A block's Threefry keys, as two words for each draw."""
    return jnp.stack(threefry(stream[0], block, size), axis=-1)


def threefry(key: Array, block: Any, size: int) -> tuple[Array, Array]:
    """Threefry-2x32 of the counters (block, 0), ..., (block, size − 1), with its rounds unrolled.

    Salmon, Moraes, Dror and Shaw (2011), Parallel random numbers: as easy as 1, 2, 3.
    """
    keys = key[0], key[1], key[0] ^ key[1] ^ np.uint32(0x1BD11BDA)
    counters = namespace(key, block).arange(size, dtype=np.uint32)
    a, b = block.astype(np.uint32) + keys[0], counters + keys[1]
    for group in range(1, 6):
        for bits in (13, 15, 26, 6) if group % 2 else (17, 29, 16, 24):
            a = a + b
            b = a ^ (b << bits | b >> (32 - bits))
        a, b = a + keys[group % 3], b + (keys[(group + 1) % 3] + group)
    return a, b


def _uniform(high: Array, low: Array, dtype: Any) -> Array:
    """Uniforms with 62 bits near 0, which is where the normal tail comes from."""
    value = (_float(high, dtype) + (_float(low, dtype) + 0.5) * 2.0**-31) * 2.0**-31
    return jnp.minimum(value, 1 - jnp.finfo(dtype).epsneg)


def _float(word: Array, dtype: Any) -> Array:
    """The first 31 bits of a word. CPUs convert signed integers much faster than unsigned ones."""
    return (word >> 1).astype(np.int32).astype(dtype)


def _cosine(angle: Array, dtype: Any) -> Array:
    """cos A for A = 2π(angle + ½)/2³², as the Taylor series of sin(π/2 − |A|)."""
    signed = lax.bitcast_convert_type(angle, np.int32)
    t = ((2**30 - (signed ^ (signed >> 31))).astype(dtype) - 0.5) * (math.pi / 2**31)
    terms = range(7 if dtype == np.float32 else 11)
    return t * quantiles.polynomial([(-1) ** k / math.factorial(2 * k + 1) for k in terms], t * t)
