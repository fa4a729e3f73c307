"""Does Stein's identity hold for a traced function?

It does if the function is continuous, apart from poles that are weak enough for their
codimension, and its derivative is its real one. A function is accepted only when every step has
been accounted for.
"""

import functools
from collections.abc import Iterator
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from jshrink.callbacks import call_host
from jshrink.inputs import is_traced
from jshrink.structure.algebra import substitute
from jshrink.structure.facts import LINE, Facts, facts_of
from jshrink.structure.honesty import misstated_derivative
from jshrink.structure.intervals import TINY, Interval, is_step
from jshrink.structure.kinds import LINEAR, ORDER, PRODUCTS, SOLVES, data_operands, degree
from jshrink.structure.memory import remembered
from jshrink.structure.nodes import Node, constant, describe, make, ordered, stage
from jshrink.structure.operations import DOMAINS
from jshrink.structure.poles import NEGLIGIBLE, singularities, stage_ends
from jshrink.structure.program import Program, Traced
from jshrink.structure.surfaces import across_switch

_CONTINUOUS = (LINEAR | ORDER | PRODUCTS) | {
    *("x", "unknown", "loop", "lax.abs", "lax.exp", "lax.square", "lax.integer_pow"),
    *("reduce_prod", "cumprod", "cumlogsumexp", "reduce_precision"),
}
_STEEP = 1e120


class Fault(NamedTuple):
    """A reason why Stein's identity fails, or cannot be relied on."""

    #: "jump", "pole", "derivative", or "unknown" if continuity could not be established.
    kind: str
    message: str
    #: The part of the function that is at fault.
    node: Node | None = None


class Verdict(NamedTuple):
    """Whether the identity holds, as far as can be seen without the traced parameters' values."""

    fault: Fault | None = None
    #: It holds if these parameters, by position, are at least the given value.
    floors: tuple[tuple[int, float], ...] = ()
    #: It can be decided only once the values are known.
    deferred: bool = False


def _breaks(facts: Facts) -> Iterator[Fault]:
    for end in stage_ends(facts.graph):
        for node in stage(end):
            if node.varies and (fault := _break_at(facts, end, node)):
                yield fault


def _break_at(facts: Facts, end: Node, node: Node) -> Fault | None:
    if node.op == "interp":
        knots = facts.value(node.args[1])
        if knots is not None and np.ndim(knots) and np.all(np.diff(knots) > 0):
            return None
        return Fault("unknown", "it interpolates between knots that may not increase", node)
    if node.op == "lax.div" and node.args[1].op == "convert_element_type":
        (real,) = node.args[1].args  # a spectrum over a power, say
        if not facts.may_vanish(real):
            return None
    if not node.elementwise:
        return _opaque_break(node)
    if node.op in ("mul", "div", "pow") and (fault := _infinite_slope(facts, end, node)):
        return fault
    if not is_step(node) or all(is_step(a) or not a.varies for a in node.args):
        return None
    low, high = facts.range(node)
    if node.op == "finite" or (node.op == "eq" and node.args[0] is node.args[1]):
        if _is_defined(facts, node):
            return None
        return Fault("unknown", f"it replaces NaNs in {node.args[0]}, which may leave a jump", node)
    if node.op in ("floor", "round") and low != high:
        return Fault("jump", f"it jumps at each step of {node}", node)
    if node.op not in ("gt", "eq", "sign"):
        return None
    found = None if low == high else across_switch(facts, end, node)
    if not found and node.op != "sign" and not all(_is_defined(facts, a) for a in node.args):
        return Fault("unknown", f"the test {node} meets NaNs, which may leave a jump", node)
    where = f"{node.args[0]} changes sign" if node.op == "sign" else f"the test {node} switches"
    if found and np.isnan(found.size):
        return Fault("unknown", f"it could not be shown to be continuous where {where}", node)
    return found and Fault("jump", f"it jumps where {where}", node)


def _infinite_slope(facts: Facts, end: Node, node: Node) -> Fault | None:
    """The step that a constant of 0 or ∞ makes of a ramp, as in clip(x/t, −1, 1) at t = 0."""
    fixed, moving = sorted(node.args, key=lambda a: a.varies)
    if fixed.varies:
        return None
    if node.op == "pow":
        return _step_of_a_power(facts, node, fixed)
    if (vanishing := _vanishing_divisors(facts, node, fixed)) is None:
        return None
    # Only a finite step can pass unseen: an infinite one shows in the result.
    if not facts.may_vanish(moving) or not _may_be_clipped(end, node):
        return None
    step = make("sign", moving)
    zeros = dict.fromkeys(vanishing, constant(0))
    steep = substitute(end, zeros | {node: make("mul", step, _STEEP)})
    found = step.varies and step in stage(steep) and across_switch(facts, steep, step)
    if not found or found.size > np.sqrt(_STEEP):
        return None
    kind = "unknown" if np.isnan(found.size) else "jump"
    return Fault(kind, f"it jumps where {moving} changes sign, as {node} is infinite", node)


def _step_of_a_power(facts: Facts, node: Node, fixed: Node) -> Fault | None:
    """A power jumps if its base is a constant 0, or if either constant is infinite."""
    value = facts.value(fixed)
    zero = facts.may_vanish(fixed) if value is None else np.any(value == 0)
    if (zero and fixed is node.args[0]) or (value is not None and np.isinf(value).any()):
        return Fault("jump", f"it jumps where {node} passes from 0 to 1", node)
    return None


def _vanishing_divisors(facts: Facts, node: Node, fixed: Node) -> list[Node] | None:
    """The traced divisors whose 0 would make a product or a quotient infinitely steep.

    There are none if it is known to be that steep already, and the result is None if it cannot be.
    """
    if node.op == "div" and fixed is node.args[0]:
        return None
    if (value := facts.value(fixed)) is not None:
        return [] if np.any(np.abs(value) == (np.inf if node.op == "mul" else 0)) else None
    divisors = [n.args[1] for n in stage(fixed) if n.op == "div"] if node.op == "mul" else [fixed]
    return [n for n in divisors if facts.may_vanish(n)] or None


def _may_be_clipped(end: Node, node: Node) -> bool:
    """Whether an infinite value of ``node`` can meet a step that makes it finite."""
    reached = {node}
    for part in stage(end):
        if part.elementwise and not reached.isdisjoint(part.args):
            reached.add(part)
    return any(n.op not in ("add", "sub", "neg", "mul", "abs", "pow") for n in reached - {node})


def _opaque_break(node: Node) -> Fault | None:
    varying = [a for a in node.args if a.varies]
    if node.op in ("argmax", "argmin") or (node.op in ("sort", "top_k") and node.detail.output):
        return Fault("jump", f"it selects by rank ({node.op}), so it can jump at a tie", node)
    if node.op == "while":
        return Fault("jump", "it has a loop whose length depends on x, so it can jump", node)
    if node.op in _CONTINUOUS and all(a in data_operands(node) for a in varying):
        return None
    if node.op in SOLVES and varying == [node.args[-1]]:
        return None
    if node.op == "lax.div" and not node.args[1].varies:
        return None
    if node.op in _CONTINUOUS:
        return Fault("jump", "it indexes by a position that depends on x, so it can jump", node)
    name = node.op.removeprefix("lax.")
    if name == "custom_vmap_call":
        return Fault("unknown", "it holds a step that cannot be read, such as `tune`", node)
    if name.startswith("quantising"):
        return Fault("jump", f"it jumps at each step of {name}", node)
    return Fault("unknown", f"it passes x through `{name}`, which may not be continuous", node)


def _is_defined(facts: Facts, root: Node) -> bool:
    """Whether a node is a number for almost every x."""
    for node in ordered([root], lambda n: not n.defined):
        if node.defined or not node.args:
            continue
        if node.op == "div" and all(map(facts.may_vanish, node.args)):
            if not (node.args[1].analytic or node.args[1].diffuse or not node.args[1].varies):
                return False
        elif node.op in DOMAINS and not (node.op == "pow" and is_step(node.args[1])):
            (least, most), (low, high) = DOMAINS[node.op], facts.range(node.args[0])
            if low < least or high > most:
                return False
    return True


def _strong_poles(facts: Facts) -> Iterator[Fault]:
    for node, order, codimension, locus in singularities(facts):
        where = f"where {describe(node)} = 0"
        # The function must be square-integrable, and its gradient integrable.
        limit = min(codimension / 2, codimension - 1)
        if np.isnan(order):
            yield Fault("unknown", f"it could not be shown to stay finite {where}", node)
        elif (
            codimension == 1
            and locus
            and any(degree(t.core) > 1 or t.axes == () for t in locus.terms)
        ):
            yield Fault(
                "unknown", f"it may be unbounded or jump {where}, a set of unknown size", node
            )
        elif codimension == 1:
            yield Fault(
                *(("pole", f"it has a pole {where}") if order else ("jump", f"it jumps {where}")),
                node,
            )
        elif order > limit - NEGLIGIBLE:
            yield Fault(
                "pole",
                f"it has a pole {where}, of order {order:g}; around a set of codimension "
                f"{codimension} the order must be below {limit:g}",
                node,
            )


def _first_fault(facts: Facts) -> Fault | None:
    return next(_breaks(facts), None) or next(_strong_poles(facts), None)


@remembered
def stein_verdict(traced: Traced) -> Verdict:
    """Whether Stein's identity holds for a function of x."""
    facts = facts_of(traced)
    fault = _first_fault(facts)
    verdict = _for_unknown_values(traced, facts) if fault and facts.unknown else Verdict(fault)
    if not verdict.fault and (message := misstated_derivative(traced)):
        return Verdict(Fault("derivative", message))
    return verdict


def _for_unknown_values(traced: Traced, facts: Facts) -> Verdict:
    """The verdict when some values of the traced parameters are faulty."""
    assumed: dict[Node, Interval] = dict.fromkeys(facts.unknown, (TINY, np.inf))
    if (remaining := _first_fault(facts_of(traced, assumed))) is None:
        _relax(traced, assumed, facts.unknown)
        return Verdict(floors=tuple((n.detail, lo) for n, (lo, _) in assumed.items() if lo >= 0))
    elif _faulty_whatever_the_values(traced, facts, remaining):
        return Verdict(remaining)
    return Verdict(deferred=True)


def _relax(traced: Traced, assumed: dict[Node, Interval], nodes: list[Node]) -> None:
    """Drop what can be dropped of the assumptions on ``nodes``, by halves as there may be many."""
    for wider in (LINE, (0.0, np.inf))[: 1 + (len(nodes) == 1)]:
        if _first_fault(facts_of(traced, assumed | dict.fromkeys(nodes, wider))) is None:
            assumed.update(dict.fromkeys(nodes, wider))
            return
    if len(nodes) > 1:
        _relax(traced, assumed, nodes[: len(nodes) // 2])
        _relax(traced, assumed, nodes[len(nodes) // 2 :])


def _faulty_whatever_the_values(traced: Traced, facts: Facts, fault: Fault) -> bool:
    """Whether to refuse now. Two traced parameters may be tied in a way that mends the fault."""
    assert fault.node is not None
    if not fault.node.elementwise and fault.node.op != "interp" and _opaque_break(fault.node):
        return True
    ends = [end for end in stage_ends(facts.graph) if fault.node in stage(end)]
    involved = [n for n in ordered(ends or [fault.node]) if n in facts.unknown]
    if len(involved) > 1 or (fault.kind != "jump" and any(n.shape for n in involved)):
        return False
    for size in (0.37, 1.7, 3.9, 41.0):
        values = [np.full(p.shape, size) if is_traced(p) else p for p in traced.parameters]
        if _first_fault(facts_of(Traced(traced.program, tuple(values)))) is None:
            return False
    return True


def holds(verdict: Verdict, traced: Traced) -> Any:
    """Whether the parameters, now that they have values, meet a verdict's conditions."""
    if verdict.deferred:
        return call_host(
            functools.partial(_holds_on_host, traced.program),
            jax.ShapeDtypeStruct((), bool),
            *jax.lax.stop_gradient(traced.parameters),
            vmap_method="sequential",
        )
    checks = [
        jnp.all(traced.parameters[i] > 0 if floor else traced.parameters[i] >= 0)
        for i, floor in verdict.floors
    ]
    return jnp.all(jnp.stack(checks)) if checks else True


def _holds_on_host(program: Program, *parameters: Any) -> np.ndarray:
    return np.asarray(_value_fault(Traced(program, parameters)) is None)


@remembered
def _value_fault(traced: Traced) -> Fault | None:
    return _first_fault(facts_of(traced))


@remembered
def smoothness_fault(traced: Traced) -> Fault | None:
    """Why derivatives of the function may not pass through an expectation over x, or None."""
    if fault := jump_fault(traced):
        return fault
    message = misstated_derivative(traced)
    return Fault("derivative", message) if message else None


@remembered
@np.errstate(all="ignore")
def jump_fault(traced: Traced) -> Fault | None:
    """Where the function jumps, or may, or None.

    Traced parameters are taken to be positive where their sign matters.
    """
    facts = facts_of(traced)
    fault = next(_breaks(facts), None)
    if fault and facts.unknown:
        facts = facts_of(traced, dict.fromkeys(facts.unknown, (TINY, np.inf)))
        fault = next(_breaks(facts), None)
    if fault:
        return fault
    for node, order, codimension, _ in singularities(facts):
        if codimension == 1 and order == 0:
            return Fault("jump", f"it jumps where {describe(node)} = 0", node)
    return None
