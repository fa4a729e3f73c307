"""The simulation tests and benchmarks, on whatever accelerator JAX finds, or else on the CPU.

    python benchmarks/device.py [--no-tests]

It prints Markdown tables, and exits non-zero if a test fails or a result is off its exact value.
The tests need the `test` extra.
"""

import argparse
import functools
import os
import subprocess
import sys
from pathlib import Path

# The test processes share the device with this one.
os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")

import jax
import jax.numpy as jnp
import numpy as np
import simulation_rules as rules
from timing import duration, once, print_table, race

import jshrink as js

ROOT = Path(__file__).parent.parent
CASES = [
    (rules.soft_threshold, 10),
    (rules.soft_threshold, 1000),
    (rules.shrink_then_threshold, 100),
    (rules.hard_threshold, 100),
    (rules.positive_part, 1000),
    (rules.threshold_in_a_basis, 100),
]


def run_tests():
    files = sorted(map(str, ROOT.glob("tests/test_simulation*.py")))
    workers = min(os.cpu_count() or 1, 8)
    command = [sys.executable, "-m", "pytest", "-q", "--tb=short", f"-n={workers}", *files]
    return subprocess.run(command, cwd=ROOT, check=False).returncode == 0


def contest(rule, d):
    """One line of the table, and whether the results agree."""
    scale = 1 if jax.default_backend() == "cpu" else 30
    theta, batch = rules.sweep(d, np.float32), scale * 10**6 // d
    f, target = functools.partial(rule, xp=jnp), 5e-4 * d / scale
    run = functools.partial(js.simulate, jax.random.key(0), f, theta, draws=10**11)
    vmaps = rules.vmap_forms(rule, theta, batch)
    first = once(lambda: run(stderr=target))
    raw = lambda: run(draws=10 * batch, controls=False)
    t = race({"target": lambda: run(stderr=target), "raw": raw, **vmaps}, rounds=2)
    result, plain = run(stderr=target), raw()
    try:
        reference = js.risk(f, theta), 0
    except js.NoSymmetry:
        reference = plain[:2]
    off = np.max(abs(result.value - reference[0]) / np.hypot(result.stderr, reference[1]))
    rate = batch / min(t[name] for name in vmaps)
    vmap = float(plain.stderr.max() / target) ** 2 * plain.draws / rate
    rates = (f"{n:.3g}" for n in (plain.draws / t["raw"], rate))
    times = map(duration, (first, t["target"], vmap))
    line = rule.__name__, d, *rates, f"{target:.2g}", *times, f"{vmap / t['target']:.0f}×"
    return (*line, f"{off:.1f}"), off < 5 and result.stderr.max() <= target


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--no-tests", action="store_true")
    passed = parser.parse_args().no_tests or run_tests()
    results = []
    for case in CASES:
        results.append(contest(*case))
        print(*results[-1][0], sep=" | ", file=sys.stderr)  # it takes minutes
    lines, agreed = zip(*results, strict=True)
    columns = "rule, d, draws/s, vmap draws/s, stderr, first call, time to stderr, vmap (scaled)"
    columns += ", vs vmap, worst error/stderr"
    print_table(f"simulate on {rules.ROWS} rows, in float32", columns.split(", "), lines)
    sys.exit(0 if passed and all(agreed) else "A test failed, or a result is off.")


if __name__ == "__main__":
    main()
