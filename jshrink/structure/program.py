"""A user's function as a program and its parameters, traced once and compiled once."""

import contextlib
import dataclasses
import functools
import weakref
from collections.abc import Callable, Hashable, Iterator, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.sharding import AbstractMesh

from jshrink.inputs import is_traced
from jshrink.noise import Estimator, Noise
from jshrink.structure.fresh import with_fresh_arrays
from jshrink.structure.jaxprs import Apply, bind, fingerprint, walk
from jshrink.structure.watch import Check, watch


class Program:
    """The steps of a function, without the values of its floating-point parameters.

    Functions that trace to the same steps share one ``Program``, and so share compiled code.
    The jaxpr takes the parameters first and then the leaves of the arguments.
    """

    def __init__(self, jaxpr: Any, count: int, in_tree: Any, out: Any) -> None:
        self.jaxpr = jaxpr
        self.parameter_avals = jaxpr.in_avals[:count]
        self.argument_avals = jaxpr.in_avals[count:]
        self.in_tree = in_tree
        self.out = out  # a pytree of ShapeDtypeStruct
        self.out_tree: Any = jax.tree.structure(out)

    def run(self, parameters: Sequence[Any], leaves: Sequence[Any], apply: Apply = bind) -> Any:
        """The leaves of the result."""
        return walk(self.jaxpr, [*parameters, *leaves], apply)


@functools.partial(
    jax.tree_util.register_dataclass, data_fields=["parameters"], meta_fields=["program"]
)
@dataclasses.dataclass(frozen=True)
class Traced:
    """A traced function. It is a pytree, so it can be an argument of a jitted function."""

    program: Program
    parameters: tuple[Any, ...]

    def __call__(self, *args: Any) -> Any:
        leaves = self.program.run(self.parameters, jax.tree.leaves(args))
        return self.program.out_tree.unflatten(jnp.asarray(leaf) for leaf in leaves)


_recent: weakref.WeakKeyDictionary[Any, dict[Hashable, tuple[list[Check], Traced]]] = (
    weakref.WeakKeyDictionary()
)


def trace(f: Callable[..., Any], *args: Any, **keywords: Any) -> Traced:
    """``f`` as a function of ``args``, of which only shapes and dtypes are read.

    ``keywords`` are arrays. They and the arrays that ``f`` closes over become parameters.
    """
    leaves, tree = jax.tree.flatten((args, keywords))
    key = tree, jax.enable_x64.value, *[(leaf.shape, leaf.dtype) for leaf in leaves]
    try:
        known = _recent.get(f) or _recent.setdefault(f, {})
    except TypeError:  # unhashable, or not weakly referable
        known = {}
    checks, traced = known.get(key, ((), None))
    if traced is None or not all(check() for check in checks):
        try:
            traced = _trace(f, args, keywords)
        except TypeError:
            if not keywords or is_traced(keywords):
                raise
            # The function may need the values themselves, as in `if sigma > 0`.
            return trace(functools.partial(f, **keywords), *args)
        if (fresh := watch(f)) is not None and not is_traced(traced.parameters):
            known[key] = fresh, traced
    if not keywords:
        return traced
    return Traced(traced.program, (*traced.parameters, *jax.tree.leaves(keywords)))


def trace_estimator(estimator: Estimator, x: Any, noise: Noise) -> Traced:
    """``estimator`` on observations like ``x``, told about the noise if it asks."""
    traced = trace(estimator, x, **noise.keywords(estimator))
    out = traced.program.out
    if not isinstance(out, jax.ShapeDtypeStruct):
        raise TypeError(f"An estimator must return one array, not a {type(out).__name__}.")
    if out.shape != x.shape:
        raise ValueError(
            f"The estimator maps shape {x.shape} to shape {out.shape}; its output must have the "
            "shape of its input."
        )
    if jnp.issubdtype(out.dtype, jnp.complexfloating):
        raise TypeError("The estimator returns complex numbers; take the real part.")
    return traced


@contextlib.contextmanager
def meshless() -> Iterator[None]:
    """A program that is traced under a mesh of devices could run under no other."""
    mesh = jax.sharding.get_abstract_mesh()  # inside shard_map, closed-over values need theirs
    with jax.sharding.use_abstract_mesh(mesh if mesh.manual_axes else AbstractMesh((), ())):
        yield


@meshless()
def _trace(f: Callable[..., Any], args: Any, keywords: dict[str, Any]) -> Traced:
    if not callable(f):
        raise TypeError(f"Expected a function, not a {type(f).__name__}.")
    if jax.enable_x64.value:
        f = with_fresh_arrays(f)
    like = jax.tree.map(lambda a: jax.ShapeDtypeStruct(a.shape, a.dtype), (keywords, args))
    try:
        # Accelerators otherwise multiply float32 matrices in reduced precision, x @ x included.
        with jax.default_matmul_precision("highest"):
            closed, out = jax.make_jaxpr(lambda k, a: f(*a, **k), return_shape=True)(*like)
    except jax.errors.TracerArrayConversionError as error:
        raise TypeError(
            "The function passes its input to NumPy (or SciPy), which JAX cannot trace. Write it "
            "with jax.numpy: `import jax.numpy as jnp`, and `jnp.` in place of `np.`."
        ) from error
    except (jax.errors.ConcretizationTypeError, jax.errors.NonConcreteBooleanIndexError) as error:
        raise TypeError(
            "The function asks for the value of its input in Python (`if`, `max`, `float`, `math`, "
            "`x[mask]`), which JAX cannot trace. Use jax.numpy: jnp.where, jnp.maximum, jnp.exp."
        ) from error
    # Concrete indices and masks decide the structure, so they stay in the program. Everything is
    # copied: JAX reuses its view of a NumPy array while that lives, even if the array is edited.
    with jax.core.eval_context():
        consts = [
            c if isinstance(c, jax.Array) else jax.device_put(np.array(c)) for c in closed.consts
        ]
    fixed = {i: np.array(c) for i, c in enumerate(consts) if _is_index(c)}
    out_leaves, out_tree = jax.tree.flatten(out)
    key = (
        fingerprint(closed.jaxpr),
        tuple((i, value.tobytes()) for i, value in fixed.items()),
        (jax.tree.structure(like), out_tree, *out_leaves, jax.enable_x64.value),
    )
    slot = slot_for(key)
    parameters = tuple(c for i, c in enumerate(consts) if i not in fixed)
    if not slot:
        slot.append(_program(closed, fixed, parameters, like, out))
    return Traced(slot[0], parameters)


def _is_index(value: Any) -> bool:
    return not is_traced(value) and (value.dtype == bool or jnp.issubdtype(value.dtype, np.integer))


@functools.lru_cache(maxsize=512)
def slot_for(key: Hashable) -> list[Program]:
    """The place for the one program that has this key; empty until it is filled."""
    return []


def _program(
    closed: Any, fixed: dict[int, np.ndarray], parameters: Sequence[Any], like: Any, out: Any
) -> Program:
    def run(parameters: Sequence[Any], leaves: list[Any]) -> list[Any]:
        free = iter(parameters)
        consts = [fixed[i] if i in fixed else next(free) for i in range(len(closed.consts))]
        return jax.core.eval_jaxpr(closed.jaxpr, consts, *leaves)

    count = len(parameters) + len(jax.tree.leaves(like[0]))
    jaxpr = jax.make_jaxpr(run)(parameters, jax.tree.leaves(like))
    return Program(jaxpr, count, jax.tree.structure(like[1]), out)
