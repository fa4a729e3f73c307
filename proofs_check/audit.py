"""The audit of one estimator: its structure, SURE, risk and dominance."""

import contextlib
import math
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from rich import box
from rich.console import Console
from rich.padding import Padding
from rich.table import Table
from rich.text import Text
from scipy import special

import jshrink as js
from proofs_check.checks import Verdict, worst
from proofs_check.loading import BadRule, blaming, load, locate
from proofs_check.runner import FALSE_ALARM_RATE

MOST_COORDINATES, FEWEST_DRAWS, MOST_NUMBERS = 100_000, 1000, 10**11
#: By default, at most this many draws, and about this many numbers, for each θ.
_DRAWS, _NUMBERS = 200_000, 10**7
#: λ as a multiple of d.
_GRID = np.array([0, 0.25, 0.5, 1, 2, 4, 16])
#: Standard errors allowed to each row, with a factor of 10 for tails heavier than normal.
_Z = float(-special.ndtri(FALSE_ALARM_RATE / 10 / (2 * len(_GRID))))
_BASELINES = {"X": js.mle, "James–Stein": js.james_stein, "the positive part": js.james_stein_plus}
_STYLES = {"dominates": "green", "ties": "green", "fails": "red", "not_refuted": "yellow"}


class _Study(NamedTuple):
    rule: Callable[..., Any]
    d: int
    sigma: float
    key: jax.Array
    draws: int

    @property
    def thetas(self) -> np.ndarray:
        return self.sigma * np.sqrt(self.d * _GRID)[:, None] * np.eye(1, self.d)


def audit(
    address: str,
    d: int,
    console: Console,
    sigma: float = 1.0,
    seed: int = 0,
    draws: int | None = None,
) -> Verdict:
    """Print the audit. It fails only if SURE is accepted and the simulated loss contradicts it.

    Raises `BadRule` if the settings are out of range, or the rule cannot be loaded or run.
    """
    file, name = locate(address)
    draws = _checked_draws(d, sigma, seed, draws)
    with jax.enable_x64(True):
        study = _Study(load(file, name), d, sigma, jax.random.key(seed), draws)
        with blaming(file, f"in {name}"):
            found = js.explain(study.rule, np.zeros(d), sigma)
            # These refuse a rule that returns NaN, so they come before anything is printed.
            verdicts = {
                label: js.dominance(study.rule, baseline, d=d, sigma=sigma, key=study.key)
                for label, baseline in _BASELINES.items()
            }
            conditions = [f"SURE is {found.reason.rstrip('.')}.", *_minimax_conditions(study)]
            exact, symmetry = _exact_risk(study)
            means = _simulate(study, bool(found.stein))
    console.print(Text(f"{address}, with X ~ N(θ, σ²I), d = {d} and σ = {sigma:g}"))
    _section(console, "Structure", f"Jacobian: {found.jacobian}.\n{symmetry}")
    _section(console, "Stein's conditions", "\n".join(conditions))
    outcomes, table = _sure_table(study, means, bool(found.stein))
    title = "SURE" if found.stein else "The formula for SURE, which is not valid here,"
    _section(console, f"{title} against simulated loss, on {draws:,} draws", table)
    _section(console, "Risk at θ = σ√λ·(1, 0, …, 0)", _risk_table(study, exact, means))
    for label, verdict in verdicts.items():
        status = Text(verdict.status, _STYLES[verdict.status])
        _section(console, Text(f"Against {label}: ") + status, verdict.reason)
    return worst(outcomes) if found.stein else Verdict.PASSED


def _checked_draws(d: int, sigma: float, seed: int, draws: int | None) -> int:
    if not 1 <= d <= MOST_COORDINATES:
        raise BadRule(f"the dimension must be between 1 and {MOST_COORDINATES:,}, not {d}")
    if not 1e-50 <= sigma <= 1e50:
        raise BadRule(f"sigma must be between 1e-50 and 1e50, not {sigma:g}")
    if not 0 <= seed < 2**32:
        raise BadRule(f"the seed must be between 0 and {2**32 - 1}, not {seed}")
    if draws is None:
        return int(np.clip(_NUMBERS / d, FEWEST_DRAWS, _DRAWS))
    if not FEWEST_DRAWS <= draws <= MOST_NUMBERS // d:
        raise BadRule(f"draws must be between {FEWEST_DRAWS:,} and {MOST_NUMBERS // d:,}")
    return draws


def _exact_risk(study: _Study) -> tuple[Any, str]:
    """The exact risks, or None; and what that shows of the rule's symmetry."""
    try:
        risks = js.risk(study.rule, study.thetas, sigma=study.sigma)
    except (js.NoSymmetry, js.Inaccurate) as error:
        return None, str(error)
    symmetry = js.explain(study.rule, study.thetas[0], study.sigma).symmetry
    kind = "rotation-equivariant about a target" if symmetry == "radial" else symmetry
    return risks, f"It is {kind}, so its risk is exact."


def _minimax_conditions(study: _Study) -> Iterator[str]:
    """For a radial rule, the two classical conditions that would each make it minimax."""
    tests = {"Stein's, that √m is superharmonic": js.superharmonic, "Baranchik's": js.baranchik}
    with contextlib.suppress(js.NoSymmetry):
        for label, test in tests.items():
            status = test(study.rule, d=study.d, sigma=study.sigma).status
            yield f"Sufficient for minimaxity, {label}: {status}."


def _simulate(study: _Study, valid: bool) -> Any:
    """The plain means of SURE, the loss and their difference, which rest on no identity."""
    rule, sigma = study.rule, study.sigma
    told = js.from_rule(rule)  # x + rule(x), which passes sigma on if the rule takes it

    def statistic(x: jax.Array, theta: jax.Array) -> dict[str, jax.Array]:
        loss = jnp.sum((told(x, sigma) - x - theta) ** 2)
        sure = js.sure(rule, x, sigma=sigma, verify=valid)
        return {"sure": sure, "loss": loss, "gap": sure - loss}

    found = js.expectation(study.key, statistic, study.thetas, draws=study.draws, sigma=sigma)
    return jax.tree.map(lambda *both: np.transpose(both), found.value, found.stderr)


def _sure_table(study: _Study, means: Any, valid: bool) -> tuple[list[Verdict], Table]:
    table, outcomes = _table("λ", "mean SURE", "mean loss", "difference", "margin", ""), []
    for lam, (sure, _), (loss, _), (gap, stderr) in zip(
        study.d * _GRID, means["sure"], means["loss"], means["gap"], strict=True
    ):
        margin = _Z * stderr + 1e-9 * abs(loss)
        outcome = Verdict.PASSED if abs(gap) <= margin else Verdict.FAILED
        outcomes.append(outcome if math.isfinite(margin) else Verdict.INCONCLUSIVE)
        remark = str(outcomes[-1]) if valid else "biased" * (outcomes[-1] == Verdict.FAILED)
        cells = f"{lam:g}", f"{sure:.5g}", f"{loss:.5g}", f"{gap:+.1e}", f"{margin:.1e}"
        table.add_row(*cells, remark)
    return outcomes, table


def _risk_table(study: _Study, exact: Any, means: Any) -> Table:
    table = _table("λ", "exact", "simulated", "X", "James–Stein", "positive part")
    others = [js.risk(f, study.thetas, sigma=study.sigma) for f in _BASELINES.values()]
    for i, (loss, stderr) in enumerate(means["loss"]):
        table.add_row(
            f"{study.d * _GRID[i]:g}",
            "–" if exact is None else f"{exact[i]:.7g}",
            f"{loss:.5g} ± {stderr:.2g}",
            *(f"{risks[i]:.7g}" for risks in others),
        )
    return table


def _table(*columns: str) -> Table:
    table = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False)
    for column in columns:
        table.add_column(column, justify="right")
    return table


def _section(console: Console, title: str | Text, body: str | Table) -> None:
    console.print(Text("\n") + title, style="bold")
    body_text = Text(body) if isinstance(body, str) else body
    console.print(Padding(body_text, (0, 0, 0, 2), expand=False))
