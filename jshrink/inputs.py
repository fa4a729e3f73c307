"""Turning what users pass into clean arrays, or into an error that names the cause."""

from typing import Any, TypeAlias

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

#: A JAX or NumPy array, a number, a list, a tuple or a pandas Series.
Data: TypeAlias = Any


def is_traced(*trees: Any) -> bool:
    """Whether any leaf belongs to a JAX transform, so that its value cannot be read."""
    return any(isinstance(leaf, jax.core.Tracer) for leaf in jax.tree.leaves(trees))


def namespace(*trees: Any) -> Any:
    """``jax.numpy`` if any leaf is traced, and otherwise NumPy."""
    return jnp if is_traced(trees) else np


def as_float(x: Data, name: str = "x") -> Array | np.ndarray:
    """``x`` as a real floating-point array of a dtype that JAX computes in.

    Host data stays a NumPy array, so that its values can still be checked inside ``jit``.
    Integers take JAX's default float type.
    """
    if isinstance(x, Array) and x.dtype == np.float32:
        return x
    if isinstance(x, np.ma.MaskedArray) and x.mask.any():
        raise ValueError(f"{name} has masked entries; drop or fill them first.")
    try:
        if not isinstance(x, Array):
            x = jnp.asarray(x) if is_traced(x) else np.asarray(x)
        if x.dtype == object and None not in x.ravel().tolist():
            x = np.asarray(x.tolist())
    except (TypeError, ValueError) as error:
        raise TypeError(f"{name} must be a rectangular array of real numbers: {error}") from None
    if jnp.issubdtype(x.dtype, jnp.floating):
        dtype = jax.dtypes.canonicalize_dtype(x.dtype)
    elif jnp.issubdtype(x.dtype, jnp.integer) or x.dtype == bool:
        dtype = jax.dtypes.canonicalize_dtype(float)
    else:
        raise TypeError(f"{name} must hold real numbers, but its dtype is {x.dtype}.")
    return x if x.dtype == dtype else x.astype(dtype)


def as_observation(x: Data, name: str = "x") -> Array | np.ndarray:
    """``x`` as one observation: a vector with at least one coordinate."""
    x = as_float(x, name)
    if x.ndim > 1:
        raise ValueError(
            f"{name} has shape {x.shape}, which looks like a batch, but one observation of shape "
            "(d,) is expected. Map over a batch with jax.vmap, or flatten one observation."
        )
    if x.ndim == 0 or x.size == 0:
        raise ValueError(f"{name} must be a vector of shape (d,) with d ≥ 1, not shape {x.shape}.")
    return x


def as_parameter(
    value: Data, x: Any, name: str, within: tuple[float, float] | None = None, hint: str = ""
) -> Array | np.ndarray:
    """``value`` as a scalar or one number per coordinate of ``x``, in its dtype.

    It must be finite, or else lie ``within`` a closed range. A bad value raises if it can be
    seen, and becomes NaN if it is traced.
    """
    if not isinstance(value, float):
        value = as_float(value, name)
    if np.shape(value) not in ((), x.shape):
        each = f", or one per coordinate with shape {x.shape}" if x.shape else ""
        raise ValueError(f"{name} has shape {np.shape(value)}; pass one number{each}.{hint}")
    largest = float(jnp.finfo(x.dtype).max)
    low, high = within or (-largest, largest)
    if isinstance(value, jax.core.Tracer):
        value = jnp.asarray(value, x.dtype)
        return jnp.where((value >= low) & (value <= high), value, np.nan) if within else value
    values = np.asarray(value)
    good = (values >= np.float64(low)) & (values <= np.float64(high))
    if not good.all():
        demand = f"between {low:g} and {high:g}" if within else f"finite in {x.dtype}"
        raise ValueError(f"{name} must be {demand}; got {values[~good].flat[0]}.")
    return values.astype(x.dtype, copy=False)
