"""The draws of X, and their weights. Nothing here knows what is done with them."""

import functools
from collections.abc import Sequence
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jshrink.risk.simulation import importance, probe, rounding, streams
from jshrink.risk.simulation.job import Job, full_precision
from jshrink.structure.layout import map_last, suits_last
from jshrink.structure.poles import Pole

#: SIMD is faster across draws than along vectors up to this long, so draws go along the last axis.
#: Some steps, such as a shift or an argmax, gain from that only if the vectors are far shorter.
_SHORT, _VERY_SHORT = 512, 48


class Draw(NamedTuple):
    """The randomness of a draw, or of a block of them, which all rows of θ share."""

    #: For a user's sampler, a key.
    noise: Array
    #: Only near poles: the standard normal behind the noise, and two uniforms.
    z: Array | None = None
    uniforms: Array | None = None
    #: What the noise adds to the products with which the statistic begins, if rows share them.
    products: Sequence[Array] = ()


class Sampler(NamedTuple):
    """A job, with all that is worked out before the first draw."""

    job: Job
    #: L in X = θ + Lz: standard deviations, or a square root of the covariance.
    root: Array
    aims: tuple[importance.Aim, ...] = ()

    @classmethod
    def of(cls, job: Job) -> "Sampler":
        cov = job.noise.cov
        plain = cls(job, job.noise.sigma if cov is None else _square_root(cov, job.noise.sigma))
        pairs = zip(job.poles, _slopes(plain) if job.poles else (), strict=True)
        aims = (importance.aim(job.dtype.type(pole.order), *slopes) for pole, slopes in pairs)
        return plain._replace(aims=tuple(aims))

    @property
    def axis(self) -> int:
        """The axis of a block along which the draws lie."""
        job = self.job
        most = _SHORT if suits_last(job.statistic.program.jaxpr) else _VERY_SHORT
        return -1 if job.d <= most and job.law is None else 0

    def colour(self, z: Array) -> Array:
        """The noise Lz."""
        if self.job.warp is not None:
            return self.job.warp(z)
        return self.root @ z if self.root.ndim == 2 else self.root * z

    def block(self, index: Array) -> Draw:
        """The draws of one block."""
        return self.probing_block(index, None)[0]

    def probing_block(self, index: Array, probing: Array | None) -> tuple[Draw, Array]:
        """The draws of one block, or if ``probing`` of a probe's, and their weights."""
        job, odds = self.job, jnp.ones(self.job.block_size, self.job.dtype)
        if job.law is not None:
            return Draw(streams.keys(job.stream, index, job.block_size)), odds

        # The order in which they are made ignores the statistic, so that all get the same draws.
        last = job.d <= _SHORT

        def shape(width: int) -> tuple[int, int]:
            return (width, job.block_size) if last else (job.block_size, width)

        def laid_out(a: Array) -> Array:
            a = a.reshape(shape(a.size // job.block_size))
            return a.T if last and not self.axis else a

        if job.strata == 1:
            z = streams.normal(job.stream, index, shape(job.d), job.dtype)
        elif last:
            z = streams.latin(job.stream, index, (job.d, job.replicates, job.strata), 2, job.dtype)
        else:
            z = streams.latin(job.stream, index, (job.replicates, job.strata, job.d), 1, job.dtype)
        z = laid_out(z)
        if probing is not None:
            z, odds = lax.cond(probing, self._widened, lambda z, index: (z, odds), z, index)
        noise = jax.vmap(self.colour, self.axis, self.axis)(z)
        if not self.aims:
            return Draw(noise), odds
        return Draw(noise, z, laid_out(streams.uniform(job.stream, index, shape(2), z.dtype))), odds

    def _widened(self, z: Array, index: Array) -> tuple[Array, Array]:
        size = self.job.block_size
        serials = lax.iota(np.uint32, size) + index.astype(np.uint32) * size
        widen = functools.partial(probe.widen, axes=self.job.axes)
        each = functools.partial(map_last, widen) if self.axis else jax.vmap(widen)
        return each(z, serials + self.job.stream[2, 0])

    def point(self, row: Array, draw: Draw) -> tuple[Array, Array, Array | None]:
        """The two arguments of the statistic at one draw, and the draw's weight if it has one."""
        if self.job.law is not None:
            x, theta = self.job.law(draw.noise, row)
            return x, theta, None
        if self.job.warp is not None:
            return draw.noise, row, None
        noise, weight = self.observe(row, draw)
        return row + noise, row, weight

    def observe(self, theta: Array, draw: Draw) -> tuple[Array, Array | None]:
        """The noise to add to one row of θ, and its weight if the draws are weighted."""
        if draw.z is None or draw.uniforms is None:
            return draw.noise, None
        residuals = self.residuals(theta, theta + draw.noise)
        z = importance.move(draw.z, draw.uniforms, self.aims, residuals, self.nearest(theta))
        noise = self.colour(z)
        weight = importance.weight(z, self.aims, self.residuals(theta, theta + noise))
        # X never goes where the weight underflows, and the statistic may be NaN there.
        return jnp.where(weight > 0, noise, draw.noise), jnp.where(weight > 0, weight, 0)

    def residual(self, pole: Pole, theta: Array, x: Array) -> Array:
        """An affine function of ``x`` that vanishes on the pole, with a row for each block."""
        assert pole.residual is not None
        parameters = self.job.statistic.parameters
        return jnp.atleast_2d(pole.residual(parameters, x, theta)).astype(x.dtype)

    def residuals(self, theta: Array, x: Array) -> list[Array]:
        return [self.residual(pole, theta, x) for pole in self.job.poles]

    def nearest(self, theta: Array) -> Array:
        """The least distance from a pole that rounding leaves intact."""
        grain = rounding.grain(*lax.stop_gradient((theta, self.job.noise.sigma)))
        return 8 * (grain + 4 * jnp.finfo(theta.dtype).eps)

    def pole_bias(self, theta: Array) -> Array:
        """A bound on the bias that the poles add at one row, in standard deviations."""
        bound = jnp.zeros((), theta.dtype)
        for pole, aim in zip(self.job.poles, self.aims, strict=True):
            near = aim.distance(self.residual(pole, theta, theta)) < 8
            held_off = jnp.where(near, self.nearest(theta) ** aim.power, 0)
            sound = (aim.power > 0) & self._is_parallel(pole, theta)
            bound += jnp.where(aim.codimension == 0, 0, jnp.where(sound, held_off, jnp.inf)).sum()
        return bound

    def _is_parallel(self, pole: Pole, theta: Array) -> Array:
        """Whether the pole lies as it does for the first row, from which its geometry came."""
        step = jnp.sin(jnp.arange(1, len(theta) + 1, dtype=theta.dtype))
        here, first = (
            jax.jvp(functools.partial(self.residual, pole, row), [row], [step])[1]
            for row in (theta, self.job.theta[0])
        )
        return jnp.abs(here - first).max() <= 1e-4 * jnp.abs(first).max()


@jax.jit
@full_precision()
def _slopes(sampler: Sampler) -> list[tuple[Array, Array]]:
    """The derivatives of each pole's residual in x and in z."""
    theta = sampler.job.theta[0]

    def of(pole: Pole) -> tuple[Array, Array]:
        residual = functools.partial(sampler.residual, pole, theta)
        in_z = jax.jacrev(lambda z: residual(theta + sampler.colour(z)))(jnp.zeros_like(theta))
        return jax.jacrev(residual)(theta), in_z

    return list(map(of, sampler.job.poles))


@jax.jit
@full_precision()
def _square_root(cov: Array, sigma: Array) -> Array:
    """Cholesky's factor or, if ``cov`` is singular, one made of eigenvectors."""

    def from_eigenvectors() -> Array:
        sd = jnp.where(sigma > 0, sigma, 1)
        values, vectors = jnp.linalg.eigh(cov / sd[None] / sd[:, None])
        noise_level = 4 * jnp.finfo(cov.dtype).eps * values[-1]
        return sigma[:, None] * vectors * jnp.sqrt(values * (values > noise_level))[None]

    regular = jnp.isfinite(jnp.linalg.cholesky(lax.stop_gradient(cov))).all()
    return lax.cond(regular, lambda: jnp.linalg.cholesky(cov), from_eigenvectors)
