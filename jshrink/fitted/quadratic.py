"""Ridge regression: minimise ‖y − Zβ‖² + k‖β‖².

With Z = U diag(s) Vᵀ, it shrinks each coordinate of Uᵀy by s²/(s² + k), so one factorisation
serves every k.
"""

from typing import Any

import numpy as np
from jax import Array

from jshrink.fitted.regression import (
    Regression,
    RegressionPath,
    as_penalties,
    dot,
    like,
    one_penalty,
)
from jshrink.inputs import Data, is_traced, namespace


def ridge(
    y: Data, design: Data, penalty: Data = None, sigma: Data = None, *, intercept: bool = True
) -> Array:
    """The fitted values of ridge regression: at ``penalty``, or else at the one with least SURE.

    See `ridge_path` for the arguments, and for the coefficients.

    >>> import jshrink as js
    >>> print(js.ridge([0.0, 2.0, 4.0], [-1, 0, 1], penalty=2.0))
    [1. 2. 3.]
    """
    if penalty is None:
        return like(
            y, ridge_path(y, design, None, sigma, intercept=intercept).best().predict(design)
        )
    data, k = Regression(y, design, intercept), one_penalty(penalty)
    U, s, _ = data.svd(_least(k))
    return like(y, data.y_mean + dot(U, s * s / (s * s + k + (s == 0)) * dot(data.y, U)))


def ridge_path(
    y: Data, design: Data, penalties: Data = None, sigma: Data = None, *, intercept: bool = True
) -> RegressionPath:
    """Ridge regression at each penalty, with its degrees of freedom, SURE and leave-one-out error.

    Args:
        y: The responses, of shape (n,).
        design: Z, of shape (n, p). Its columns are not rescaled.
        penalties: The values of k, which is scikit-learn's ``alpha``. By default there are 100,
            evenly spaced in log k, from hardly any shrinkage to nearly all.
        sigma: The standard deviation of the noise; by default, estimated by least squares.
        intercept: Whether to fit an unpenalised constant.

    >>> import jshrink as js
    >>> path = js.ridge_path([0.0, 2.0, 4.0], [-1, 0, 1], [0, 2], sigma=1)
    >>> print(path.df.round(3), path.sure.round(3), path.best().coef.round(3))
    [2.  1.5] [1. 2.] [2.]
    """
    data = Regression(y, design, intercept)
    k = None if penalties is None else as_penalties(penalties)
    U, s, times_Vt = factors = data.svd(_least(k))
    k = _grid(s) if k is None else k
    inverse = 1 / ((s * s + (s == 0))[None] + k[:, None])  # a row for each penalty
    z = dot(data.y, U)
    beyond = data.y - dot(U, z)  # the residual of least squares
    # Leave-one-out errors at k = 0 may be 0/0, and are then taken as their limit.
    lost = (k + np.finfo(s.dtype).eps.item() ** 2 * _smallest(s) ** 2)[:, None] * inverse
    rss = dot(beyond, beyond) + dot(lost * lost, z * z)
    coef = times_Vt(inverse * (s * z)[None])
    loo = _leave_one_out(data, U, s, z, beyond, lost)
    return data.path(k, coef, dot(inverse, s * s), rss, data.variance(sigma, factors), loo)


def _least(k: Any) -> float:
    return 0.0 if k is None or is_traced(k) else float(k.min())


def _smallest(s: Any) -> Any:
    """The least singular value that is not 0, or 1 if there is none."""
    xp = namespace(s)
    return xp.where(s > 0, s, s.max() + (s.max() == 0)).min()


def _grid(s: Any) -> Any:
    xp = namespace(s)
    return xp.geomspace(1e-4 * _smallest(s) ** 2, 1e4 * xp.maximum(s.max(), _smallest(s)) ** 2, 100)


def _leave_one_out(data: Regression, U: Any, s: Any, z: Any, beyond: Any, lost: Any) -> Any:
    """The mean of (residual/(1 − leverage))², each a part from least squares plus one from k."""
    traced = is_traced(U, z, lost)
    slack = 1 - data.intercept / data.n - _squares(U.T)
    # Where least squares fits a row exactly, its parts are 0 and not what rounding leaves.
    free = ((s > 0).sum() < data.n - data.intercept) & (slack > 100 * np.finfo(s.dtype).eps)
    slack, beyond, moved = free * slack, free * beyond, z[:, None] * lost.T
    total, step = 0, data.n if traced else 512  # blocks that fit a cache
    for rows in (slice(i, i + step) for i in range(0, data.n, step)):
        errors = dot(U[rows], moved) + beyond[rows, None]
        with np.errstate(divide="ignore", invalid="ignore"):
            errors /= dot(U[rows] ** 2, lost.T) + slack[rows, None]
        total += _squares(errors)
    return total / data.n


def _squares(matrix: Any) -> Any:
    """The sum of the squares of each column."""
    return (matrix**2).sum(axis=0) if is_traced(matrix) else np.einsum("ij,ij->j", matrix, matrix)
