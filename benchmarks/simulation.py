"""`simulate` against hand-tuned Numba, NumPy and one big vmap, on a 32-row sweep in float32.

    python benchmarks/simulation.py [accuracy | raw | scale] [--d 100] [--rule NAME] [--error 1e-3]

accuracy: the time until every row's standard error is below a common target, `--error` times d.
    The peers are told how many draws they need, and `simulate` has to find out. NumPy and the
    vmap could not hold that many, so their times are scaled from a batch that they can.
raw: draws per second with `controls=False`.
scale: the second core, memory, the first call, and d = 10⁶. Each runs in a process of its own.

It needs numba and threadpoolctl.
"""

import argparse
import functools
import json
import os
import resource
import subprocess
import sys

import jax
import jax.numpy as jnp
import numpy as np
import simulation_rules as rules
from timing import duration, once, print_table, race

import jshrink as js

#: The kind of each rule, and how much looser its target is, lest the peers take minutes.
KINDS = {
    "soft_threshold": ("no symmetry", 1),
    "shrink_then_threshold": ("no symmetry", 1),
    "positive_part": ("radial", 1),
    "hard_threshold": ("discontinuous", 1),
    "threshold_in_a_basis": ("dense", 6),
}


def in_jax(name):
    return functools.partial(getattr(rules, name), xp=jnp)


def best_numba(name, theta, batch):
    from simulation_numba import numba_forms

    forms = numba_forms(getattr(rules, name), theta)
    times = race({i: functools.partial(form, batch) for i, form in enumerate(forms)}, rounds=1)
    return forms[min(times, key=times.get)]


def to_accuracy(name, d, error):
    """One line of the table."""
    (kind, looser), rule = KINDS[name], getattr(rules, name)
    theta, target = rules.sweep(d, np.float32), error * looser * d
    batch = 5 * 10**5 // d
    numba = best_numba(name, theta, batch)
    ours = functools.partial(js.simulate, jax.random.key(0), in_jax(name), theta, stderr=target)
    first = once(ours)
    value, stderr, draws = ours()
    needed = int(np.ceil((numba(4 * batch)[1].max() / target) ** 2 * 4 * batch))
    results = []
    peer = once(lambda: results.append(numba(needed)))
    mean, peer_error = results[0]
    if stderr.max() > target or not np.all(abs(value - mean) < 5 * np.hypot(stderr, peer_error)):
        raise SystemExit(f"{name}, d = {d}: simulate missed the target or disagrees with Numba.")
    own = min(once(ours) for _ in range(2 if peer < 4 else 1))
    own = race({"ours": ours})["ours"] if own < 0.02 else own
    others = rules.vmap_forms(rule, theta, batch)
    vmap = min(race(others, rounds=1).values()) * needed / batch
    numpy = once(lambda: rules.with_numpy(rule, theta, batch)) * needed / batch
    times = map(duration, (first - own, own, peer, vmap, numpy))
    return (
        name,
        kind,
        d,
        f"{target:g}",
        f"{draws.mean():,.0f}",
        f"{needed:,}",
        *times,
        f"{peer / own:.1f}×",
    )


def raw(name, d):
    theta = rules.sweep(d, np.float32)
    draws = 10**7 // d // (max(1, d // 25) if KINDS[name][0] == "dense" else 1)
    numba, key = best_numba(name, theta, draws // 8), jax.random.key(0)
    plain = functools.partial(js.simulate, estimator=in_jax(name), draws=draws, controls=False)
    nested = jax.jit(plain)
    calls = {
        "plain": lambda: plain(key, theta=theta),
        "jit": lambda: nested(key, theta=theta),
        "numba": lambda: numba(draws),
    }
    longer = {
        "plain": lambda: plain(key, theta=theta, draws=5 * draws),
        "numba": lambda: numba(5 * draws),
    }
    t, t_longer = race(calls), race(longer, rounds=2)
    ratios = (f"{times['numba'] / times['plain']:.2f}×" for times in (t, t_longer))
    return name, d, f"{draws:,}", *(f"{draws / t[c]:.3g}" for c in calls), *ratios


def measure(what, number):
    """Prints one figure, for `scale`."""
    key = jax.random.key(0)
    if what == "cores":
        theta = rules.sweep(100, np.float32)
        run = lambda: js.simulate(key, in_jax("soft_threshold"), theta, draws=4e5, controls=False)
        return race({what: run})[what]
    if what == "memory":
        js.simulate(key, in_jax("soft_threshold"), np.ones(3, np.float32), draws=number)
        return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024
    if what == "first":
        theta = rules.sweep(number, np.float32)
        new = [*map(in_jax, list(KINDS)[:4]), js.james_stein]
        return [once(functools.partial(js.simulate, key, f, theta)) for f in new]
    run = lambda: js.simulate(key, in_jax("soft_threshold"), np.ones(number, np.float32))
    return once(run), once(run), float(run().value), float(run().stderr)


def apart(what, number, cores=None):
    pin = cores and (lambda: os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[:cores]))
    command = [sys.executable, __file__, "--measure", what, str(number)]
    return json.loads(subprocess.check_output(command, preexec_fn=pin))


def scale():
    one, two = (apart("cores", 0, cores) for cores in (1, 2))
    few, many = (apart("memory", 10**k) for k in (6, 9))
    first, warm, value, stderr = apart("long", 10**6)
    exact = 10**6 * js.soft_threshold_risk(1, 1)
    rows = [
        ("two cores against one", f"{duration(two)} against {duration(one)}: {one / two:.2f}×"),
        ("peak memory at 10⁹ and 10⁶ draws", f"{many:.0f} and {few:.0f} MiB: {many / few:.2f}×"),
        ("d = 10⁶, first and second call", f"{duration(first)}, {duration(warm)}"),
        ("its result, and the exact risk", f"{value:.0f} ± {stderr:.0f}, {exact:.0f}"),
    ]
    for d in (4, 100):
        fresh, *later = map(duration, apart("first", d))
        rows.append(
            (f"d = {d}: first call in a process; new rules", f"{fresh}; {', '.join(later)}")
        )
    print_table("Scale", ["measure", "result"], rows)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("part", nargs="?", choices=["accuracy", "raw", "scale"])
    parser.add_argument("--d", nargs="+", type=int, default=[10, 100, 1000])
    parser.add_argument("--rule", nargs="+", choices=KINDS, default=list(KINDS))
    parser.add_argument("--error", type=float, default=1e-4)
    parser.add_argument("--measure", nargs=2, help=argparse.SUPPRESS)
    args = parser.parse_args()
    if args.measure:
        return print(json.dumps(measure(args.measure[0], int(args.measure[1]))))
    cases = [(name, d) for name in args.rule for d in args.d]
    if args.part in (None, "accuracy"):
        columns = "rule, kind, d, stderr, mean draws, peers' draws, compiling, simulate, Numba"
        columns += ", vmap, NumPy, vs Numba"
        rows = [to_accuracy(*case, args.error) for case in cases]
        print_table("Time to a standard error", columns.split(", "), rows)
    if args.part in (None, "raw"):
        columns = ["rule", "d", "draws", "plain call", "under jit", "Numba", "vs Numba", "5× draws"]
        print_table("Draws per second, each for all 32 rows", columns, [raw(*c) for c in cases])
    if args.part in (None, "scale"):
        scale()


if __name__ == "__main__":
    main()
