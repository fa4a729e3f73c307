"""What ridge and the lasso share: the model y ~ N(θ, σ²I) with a design Z, and a path of fits."""

from typing import Any, NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import Array

from jshrink.fitted.observations import in_float64
from jshrink.inputs import Data, as_float, is_traced, namespace
from jshrink.numerics import matmul
from jshrink.results import tabular


@tabular
class RegressionPath(NamedTuple):
    """Fits at several penalties, one in each row; or a single fit, from `best`."""

    penalty: Any
    #: The divergence of the fitted values, with 1 for an intercept.
    df: Any
    #: The residual sum of squares.
    rss: Any
    #: rss + σ²(2 df − n). It is NaN if σ was not given and cannot be estimated.
    sure: Any
    #: For ridge, the mean squared leave-one-out error.
    loo: Any
    intercept: Any
    coef: Any

    def best(self, criterion: str = "sure") -> "RegressionPath":
        """The fit with the least ``"sure"`` or ``"loo"``. That least value is optimistic."""
        if criterion not in ("sure", "loo") or (values := getattr(self, criterion)) is None:
            raise ValueError(f"criterion must be 'sure' or, for ridge, 'loo'; got {criterion!r}.")
        if not is_traced(values) and np.isnan(values).all():
            raise ValueError(
                "Least squares fits these data exactly, so the noise cannot be estimated. Pass "
                "sigma, or for ridge choose by .best('loo')."
            )
        xp = namespace(values)
        row = xp.argmin(xp.where(xp.isnan(values), np.inf, values))
        valid = xp.where(xp.isnan(values[row]), np.nan, 1).astype(values.dtype)
        return RegressionPath(
            *(None if field is None else valid * xp.asarray(field)[row] for field in self)
        )

    def predict(self, design: Data) -> Any:
        """The fitted values for the rows of ``design``, with one row for each penalty."""
        design = _as_design(design)
        if design.shape[1] != self.coef.shape[-1]:
            raise ValueError(f"design has {design.shape[1]} columns, not {self.coef.shape[-1]}.")
        return dot(self.coef, design.T) + self.intercept[..., None]


def dot(a: Any, b: Any) -> Any:
    """A matrix product at full precision, which stays in NumPy unless it is traced."""
    return matmul(a, b) if is_traced(a, b) else a @ b


class Regression:
    """Checked data, centred if there is an intercept. What is not traced is float64 NumPy."""

    def __init__(self, y: Data, design: Data, intercept: bool) -> None:
        y, design = in_float64(y, "y"), _as_design(design)
        if y.shape != design.shape[:1]:
            raise ValueError(
                f"y has shape {y.shape} and design has shape {design.shape}, but (n,) and (n, p) "
                "are expected, in that order."
            )
        self.intercept, self.n = int(bool(intercept)), len(y)
        self.y, self.y_mean = self._centred(y)
        self.design, self.means = self._centred(design)

    def _centred(self, values: Any) -> tuple[Any, Any]:
        if not self.intercept:
            return values, 0 * values[0]
        shifted = values - values[:1]  # so that a constant column becomes exactly 0
        mean = shifted.mean(axis=0, keepdims=True)
        shifted -= mean
        return shifted, values[0] + mean[0]

    def svd(self, penalty: float = 0.0) -> tuple[Any, Any, Any]:
        """U, s and multiplication by Vᵀ, good for penalties from the given one up.

        Where s is no more than rounding, it is 0 and so is the column of U.
        """
        Z, xp = self.design, namespace(self.design)
        wide = self.n - self.intercept <= Z.shape[1]
        if xp is np and self.n > self.intercept:
            # The smaller Gram matrix is several times quicker, if its squares leave enough digits.
            squares, vectors = np.linalg.eigh(Z @ Z.T if wide else Z.T @ Z)
            first = self.intercept * wide  # centring has made one eigenvalue 0
            squares, vectors = squares[first:], vectors[:, first:]
            if (
                squares[0] > 1e-13 * squares[-1]
                and squares[0] + wide * penalty > 1e-8 * squares[-1]
            ):
                s = np.sqrt(squares)
                if wide:
                    return vectors, s, lambda rows: (rows / s) @ vectors.T @ Z
                return Z @ (vectors / s), s, lambda rows: rows @ vectors.T
        U, s, Vt = xp.linalg.svd(Z, full_matrices=False)
        kept = s > xp.finfo(s.dtype).eps * max(Z.shape) ** 0.5 * 4 * s[0]
        kept &= np.arange(len(s)) < self.n - self.intercept
        return U * kept[None], s * kept, lambda rows: dot(rows, Vt)

    def path(
        self, penalty: Any, coef: Any, df: Any, rss: Any, variance: Any, loo: Any = None
    ) -> RegressionPath:
        """A path from fits to the centred data, whose ``df`` leaves out the intercept."""
        df = df + self.intercept
        sure = rss + variance * (2 * df - self.n)
        return RegressionPath(
            penalty, df, rss, sure, loo, self.y_mean - dot(coef, self.means), coef
        )

    def variance(self, sigma: Data, factors: Any = None) -> Any:
        """σ²: as given, or the residual mean square of least squares, or else NaN."""
        if sigma is not None:
            if np.ndim(sigma):
                raise ValueError("sigma must be one number. Divide rows by unequal ones first.")
            return _non_negative(sigma, "sigma") ** 2
        U, s, _ = factors or self.svd()
        residual, free = self.y - dot(U, dot(self.y, U)), self.n - self.intercept - (s > 0).sum()
        return dot(residual, residual) / namespace(free).where(free, free, np.nan)


def as_penalties(penalties: Data) -> Any:
    """A vector of non-negative numbers."""
    penalties = _non_negative(penalties, "penalty")
    if penalties.ndim > 1 or not penalties.size:
        raise ValueError(f"Penalties must be one number or a vector, not shape {penalties.shape}.")
    return penalties.reshape(-1)


def _non_negative(values: Data, name: str) -> Any:
    values = in_float64(values, name)
    if is_traced(values):
        return jnp.where(values >= 0, values, np.nan)
    if (values < 0).any():
        raise ValueError(f"{name} must be non-negative; got {values.min()}.")
    return values


def _as_design(design: Data) -> Any:
    design = in_float64(design, "design")
    if design.ndim not in (1, 2) or not design.size:
        raise ValueError(f"design must have shape (n, p) or (n,), not {design.shape}.")
    return design.reshape(len(design), -1)


def one_penalty(penalty: Data) -> Any:
    """A vector that holds one non-negative number."""
    if (penalties := as_penalties(penalty)).size > 1:
        raise ValueError("penalty must be one number. For several, use ridge_path or lasso_path.")
    return penalties


def like(y: Data, fitted: Any) -> Array:
    """``fitted`` as an estimate of the mean of ``y``: a JAX array of its dtype."""
    return jnp.asarray(fitted, as_float(y, "y").dtype)
