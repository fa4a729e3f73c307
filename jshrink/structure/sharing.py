"""One compiled program for functions that differ only in their numbers.

A Python float is a literal in a jaxpr, so a loop over thresholds would compile once for each.
The analysers need those literals; the compiled code does not.
"""

import functools
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.extend.core import Literal

from jshrink.structure import jaxprs
from jshrink.structure.program import Program, Traced, meshless, slot_for

#: Literals here fix a loop's types, or an exponent that makes the power cheap.
_KEEP = frozenset({"pow", "scan", "while", "cond"})


def shared(traced: Traced) -> Traced:
    """The same function, with its literals in one further parameter, which comes last."""
    program, numbers = _lifted(traced.program)
    return Traced(program, (*traced.parameters, *numbers))


@functools.lru_cache(maxsize=512)
@meshless()
def _lifted(program: Program) -> tuple[Program, tuple[Any, ...]]:
    dtype = program.argument_avals[0].dtype

    def name(eqn: jaxprs.Equation, var: jaxprs.Var) -> bytes | None:
        """The bits of a literal that is to be lifted."""
        if not isinstance(var, Literal) or eqn.primitive.name in _KEEP:
            return None
        aval: Any = var.aval
        fits = aval.shape == () and aval.dtype == dtype and var.val != 0
        return np.asarray(var.val, dtype).tobytes() if fits else None

    names = [name(eqn, var) for eqn in program.jaxpr.eqns for var in eqn.invars]
    distinct = list(dict.fromkeys(filter(None, names)))
    if not distinct:
        return program, ()
    numbers = np.frombuffer(b"".join(distinct), dtype)

    def run(parameters: list[Any], numbers: jax.Array, leaves: list[Any]) -> Any:
        values = dict(zip(distinct, jnp.unstack(numbers), strict=True))

        def apply(eqn: jaxprs.Equation, inputs: list[Any]) -> list[Any]:
            pairs = zip(eqn.invars, inputs, strict=True)
            return jaxprs.bind(eqn, [values.get(name(eqn, v) or b"", value) for v, value in pairs])

        return program.run(parameters, leaves, apply)

    like = lambda avals: [jax.ShapeDtypeStruct(a.shape, a.dtype) for a in avals]
    closed = jax.make_jaxpr(run)(
        like(program.parameter_avals), numbers, like(program.argument_avals)
    )
    fixed = tuple(np.asarray(const).tobytes() for const in closed.consts)
    key = jaxprs.fingerprint(closed.jaxpr), fixed, program.in_tree, program.out_tree
    slot = slot_for((*key, jax.enable_x64.value))
    if not slot:
        slot.append(Program(closed, len(program.parameter_avals) + 1, program.in_tree, program.out))
    with jax.core.eval_context():  # an array, not a tracer, since it outlives any transform
        return slot[0], (jax.device_put(numbers),)
