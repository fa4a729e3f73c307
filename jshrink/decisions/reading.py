"""What a proof needs of a rule beyond its simplified formula.

Simplifying forgives two things that a proof must not: a NaN in a part that cancels, and a matrix
that is only close to the identity. The checks here can withdraw a proof, and never grant one.
"""

import contextlib
from collections.abc import Iterable

import numpy as np

from jshrink.noise import Noise
from jshrink.risk.exact.radial import break_points
from jshrink.structure.affine import Reader
from jshrink.structure.algebra import substitute
from jshrink.structure.concrete import values_of
from jshrink.structure.evaluate import evaluate
from jshrink.structure.graph import graph_of
from jshrink.structure.nodes import Node, constant, describe, make, ordered
from jshrink.structure.operations import DOMAINS, KINKED, STEPS
from jshrink.structure.program import Traced
from jshrink.structure.symmetry import NoSymmetry, Radial, S, pattern_of, read_radial
from jshrink.structure.unroll import estimate_of

#: A denominator made of these is 0 because its formula is, not because it underflowed.
_EXACT = {"x", "constant", "add", "sub", "neg", "mul", "div", "pow", "where", *KINKED, *STEPS}
_DRIFT, _LONG = 1e-13, 60


def require_radial(traced: Traced, noise: Noise, name: str = "rule") -> Radial:
    """The radial form. Raises `NoSymmetry` if there is none, and ValueError if it holds a NaN."""
    rule, pattern = read_radial(traced, noise), pattern_of(traced.program)
    # A projection that is held in an array was rounded, and is taken for the exact one.
    arrays = any(np.size(p) > 1 for p in traced.parameters)
    held = arrays and rule.basis is not None and not rule.any_centre
    if not held and _mixes_coordinates(traced) and (drift := _drift(traced, rule)) > _DRIFT:
        raise NoSymmetry(f"it departs from rotation-equivariance by {drift:.0e} of x")
    given = dict(zip(pattern.coefficients, map(constant, rule.coefficients), strict=True))
    require_defined((substitute(f, given) for f in pattern.factors), name)
    return rule


def radial_form(traced: Traced, noise: Noise, name: str = "rule") -> Radial | None:
    with contextlib.suppress(NoSymmetry):
        return require_radial(traced, noise, name)
    return None


def is_only_nearly_radial(traced: Traced, noise: Noise) -> bool:
    """Whether ``risk`` would give the risk of a neighbouring radial rule, and not this one's."""
    try:
        read_radial(traced, noise)
    except NoSymmetry:
        return False
    return radial_form(traced, noise) is None


def _mixes_coordinates(traced: Traced) -> bool:
    (x,), parts = graph_of(traced.program).x, pattern_of(traced.program).split
    reader = Reader(x, values_of(traced))
    return any(reader.affine(a, x.shape).rank for a in parts.terms) or any(
        reader.gradient(q, parts.degree).rank for q in parts.squares
    )


def _drift(traced: Traced, rule: Radial) -> float:
    """The relative gap between the function and its radial form, near the target and far away."""
    (leaf,), value = graph_of(traced.program).x, values_of(traced)
    rng = np.random.default_rng(0)

    def gap(scale: float) -> float:
        x = rule.centre + scale * rule.sigma * (1 + rng.normal(size=leaf.size))
        u = rule.residual(x)
        shift = u * evaluate([rule.shrinkage], {S: u @ u / rule.sigma**2})[0]
        estimate = value(estimate_of(traced.program), {leaf: x.reshape(leaf.shape)})
        return np.abs(estimate - x + shift).max() / (np.abs(x) + np.abs(shift)).max()

    # A steep rule magnifies rounding at some points, but a wrong matrix shows at all of them.
    with np.errstate(all="ignore"):
        return float(np.nan_to_num([min(gap(s) for _ in range(2)) for s in (1, 1e4)]).max())


def require_defined(expressions: Iterable[Node], name: str) -> None:
    """Refuse expressions in S that leave the real numbers on an interval, however far or narrow.

    A NaN from overflow or underflow does not count: the formula is read as mathematics.
    """
    roots = list(expressions)
    nodes = ordered(roots)
    s = _test_points(nodes)
    values = dict(zip(nodes, evaluate(nodes, {S: s}), strict=True))
    spoilt: dict[Node, np.ndarray] = {}
    for node in nodes:
        cause = np.full(s.shape, _can_be_undefined(node))
        for a in node.args:
            cause &= np.isfinite(values[a])
        if node.op == "where":
            cause = np.where(values[node.args[0]], *(spoilt[a] for a in node.args[1:]))
        else:
            cause = np.any([cause, *(spoilt[a] for a in node.args)], axis=0)
        spoilt[node] = cause & np.isnan(values[node])
    for root in roots:
        if spoilt[root].any():
            first = int(np.argmax(spoilt[root]))
            culprit = next(node for node in nodes if spoilt[node][first])
            raise ValueError(
                f"The {name} returns NaN around S = {s[first]:.6g}, where {describe(culprit, 3)} "
                "is undefined. Every θ puts some probability there, so it has no risk."
            )


def _can_be_undefined(node: Node) -> bool:
    if node.op == "div":
        return all(n.op in _EXACT for n in ordered(node.args[1:]))
    return node.op in DOMAINS or node.op == "constant"


def _test_points(nodes: list[Node]) -> np.ndarray:
    """An S between each two at which an argument meets the end of its domain, or switches."""
    tests = []
    for node in (n for n in nodes if n.varies and not n.defined):
        whole_power = node.op == "pow" and (node.args[1].number or 0.5) % 1 == 0
        if node.op == "div" and not node.args[1].diffuse:
            # A long denominator is slow to solve, and is left to the grid.
            tests += [node.args[1]] * (len(ordered(node.args[1:])) <= _LONG)
        elif node.op in DOMAINS and not whole_power:
            finite = filter(np.isfinite, DOMAINS[node.op])
            ends = (end for end in finite if end > 0 or not node.args[0].nonnegative)
            tests += [make("gt", node.args[0], end) for end in ends]
    found = [np.geomspace(1e-8, 1e12, 61)]
    for test in dict.fromkeys(tests):
        with contextlib.suppress(ValueError):  # too many steps to list
            found.append(break_points(test))
    edges = np.unique(np.concatenate(found))
    edges = np.concatenate([[edges[0] / 4], edges, [4 * edges[-1]]])
    wide = np.diff(edges) > 1e-12 * edges[1:]
    return (edges[:-1] + 0.47 * np.diff(edges))[wide & (edges[1:] > 1e-30) & (edges[1:] < 1e30)]
