"""All that is worked out before the first draw."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jshrink.risk.simulation.job import Job, full_precision
from jshrink.risk.simulation.mapping import end_to_end
from jshrink.risk.simulation.sampler import Sampler


class Plan(NamedTuple):
    """A sampler, and what is taken from the values to lessen their variance."""

    sampler: Sampler
    #: Weights w have mean 1, so c + w·(value − c) has the mean of w·value. With c near that mean,
    #: it is free of the noise in w.
    centre: Array | None = None
    #: For each row, a bound on the bias that the poles add.
    bias: Array | None = None
    #: For each row, control variate and entry, the multiple of the control that is subtracted.
    coefficients: Any = None
    #: A `Probe`, unless the law is a user's.
    probe: Any = None


def plan_for(job: Job) -> Plan:
    sampler = Sampler.of(job)
    return Plan(sampler, *_centre_and_bias(sampler)) if job.poles else Plan(sampler)


@jax.jit
@full_precision()
def _centre_and_bias(sampler: Sampler) -> tuple[Array, Array]:
    job = sampler.job
    # The same few draws for every key, so the centre adds no bias. Their median ignores the poles.
    count = np.clip(2**18 // job.d, 1, 33)
    z = np.random.default_rng(0).standard_normal((count, job.d)).astype(job.dtype)
    noise = jax.vmap(sampler.colour)(jnp.asarray(z))

    def centre(theta: Array) -> Array:
        v = end_to_end(jax.vmap(lambda e: job.values(theta + e, theta), 0, -1)(noise))
        median = jnp.sort(v)[:, count // 2]
        return jnp.where(jnp.isfinite(median), median, 0)

    return lax.map(centre, job.theta), jax.vmap(sampler.pole_bias)(job.theta)
