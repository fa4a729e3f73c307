"""What is to be averaged, and how the draws are cut into blocks."""

import dataclasses
import functools
from collections.abc import Sequence
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.sharding import AbstractMesh, Mesh

from jshrink.noise import Noise
from jshrink.structure.poles import Pole
from jshrink.structure.products import given_products
from jshrink.structure.program import Traced

full_precision = functools.partial(jax.default_matmul_precision, "highest")


def static(default: Any) -> Any:
    """A field that compiled code is specialised to."""
    return dataclasses.field(default=default, metadata={"static": True})


@jax.tree_util.register_dataclass
@dataclasses.dataclass(frozen=True)
class Job:
    """The mean of ``statistic(X, θ)`` for each row θ of ``theta``.

    The leaves of the statistic are laid end to end, as its *entries*. Draws come in independent
    *replicates*, each a Latin hypercube of ``strata`` draws, and replicates come in *blocks*.
    """

    statistic: Traced
    theta: Any
    noise: Noise
    stream: Array
    #: The user's sampler, from a key and a row of ``theta`` to (X, θ).
    law: Traced | None = None
    #: For a radial rule, takes two normal draws to what the statistic is given in place of X.
    warp: Traced | None = None
    #: Stein's control variate, as a function of X and θ.
    stein: Traced | None = None
    #: For each row, how far rounding may move an estimate that is constant on paper.
    blur: Any = None
    #: The directions along which a probe stretches the noise.
    axes: Any = None
    #: Poles that some draws are aimed at.
    poles: tuple[Pole, ...] = static(())
    block_size: int = static(1)
    strata: int = static(1)
    #: Whether the statistic may be discontinuous.
    jumps: bool = static(False)
    #: Whether each row may stop by itself.
    frugal: bool = static(False)
    #: Whether it runs inside a transform, where the compiler's settings are not ours to choose.
    nested: bool = static(False)
    #: The devices that share the blocks, or None for the default device.
    mesh: Mesh | AbstractMesh | None = static(None)  # noqa: RUF009

    @property
    def d(self) -> int:
        """The length of what the statistic is given."""
        return int(self.statistic.program.argument_avals[0].size)

    @property
    def dtype(self) -> Any:
        return self.theta.dtype

    @property
    def normal(self) -> bool:
        """Whether X is θ plus normal noise."""
        return self.law is None and self.warp is None

    @property
    def controls(self) -> int:
        """The number of control variates."""
        controlled = self.normal and self.strata > 1 and not self.poles
        return controlled + (self.stein is not None)

    @property
    def replicates(self) -> int:
        """Replicates in a block."""
        return self.block_size // self.strata

    @property
    def outputs(self) -> list[jax.ShapeDtypeStruct]:
        """The shapes and dtypes of the leaves of the statistic."""
        return jax.tree.leaves(self.statistic.program.out)

    @property
    def entries(self) -> int:
        return sum(out.size for out in self.outputs)

    def values(self, x: Array, theta: Array, products: Sequence[Array] = ()) -> list[Array]:
        """The leaves of the statistic, as floats. Its first ``products`` may be known already."""
        f = self.statistic
        leaves = given_products(f, products, x, theta) if products else jax.tree.leaves(f(x, theta))
        return [leaf.astype(self.dtype) for leaf in leaves]

    def zeros(self) -> Any:
        """Zeros for each row and entry."""
        return np.zeros((len(self.theta), self.entries), self.dtype)

    def by_entry(self, by_leaf: Any) -> np.ndarray:
        """One number for each leaf, repeated for its entries, as a row."""
        return np.repeat(by_leaf, [out.size for out in self.outputs])[None]


class Span(NamedTuple):
    """The blocks from ``start`` up to each row's ``stop``. The final one has ``last`` draws."""

    start: Any
    stop: Any
    last: Any

    @classmethod
    def of(cls, draws: int, job: Job) -> "Span":
        """The first ``draws`` draws."""
        full, rest = divmod(draws - 1, job.block_size)
        return cls(np.int32(0), *(np.full(len(job.theta), n + 1, np.int32) for n in (full, rest)))

    def used(self, block: Array, size: int) -> Array:
        """The draws that each row takes from one block."""
        return jnp.where(block < self.stop - 1, size, jnp.where(block < self.stop, self.last, 0))

    def draws(self, size: int, dtype: Any) -> Any:
        """All the draws of each row, counted in ``dtype``."""
        return (self.stop - self.start - 1).astype(dtype) * size + self.last.astype(dtype)
