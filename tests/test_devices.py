"""Several devices, several processes, other platforms, progress and Ctrl-C.

The number of devices is fixed when JAX starts, so this file also runs as the child processes.
"""

import io
import json
import os
import signal
import socket
import subprocess
import sys
import threading
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax.sharding import PartitionSpec

import jshrink as js
from jshrink.risk.simulation import workers

THETA = np.outer([0, 1, 2, 5], np.ones(12)).astype(np.float32)


def soft(x):
    return js.soft_threshold(x, 1.0)


def to_a_target(**options):
    found = js.simulate(jax.random.key(0), soft, THETA, stderr=0.002, **options)
    return [np.asarray(part).tolist() for part in found]


def short_run(theta, **options):
    """Its draws do not fill the last block, and are too few to give each device one."""
    return js.simulate(jax.random.key(1), soft, theta, draws=1500, **options).value


def on_three_devices():
    jax.config.update("jax_num_cpu_devices", 3)
    mesh, rows = jax.make_mesh((2,), ("rows",)), PartitionSpec("rows")
    by_row = jax.shard_map(short_run, mesh=mesh, in_specs=rows, out_specs=rows, check_vma=False)
    total = lambda theta: short_run(theta, devices=jax.devices()).sum()
    spread = jax.device_put(THETA, jax.NamedSharding(mesh, rows))
    radial = lambda **options: js.simulate(jax.random.key(0), js.james_stein_plus, THETA, **options)
    with jax.set_mesh(mesh):
        in_context = radial(devices=mesh).value.tolist()
    with pytest.raises(TypeError, match="check_vma=False"):
        jax.shard_map(short_run, mesh=mesh, in_specs=rows, out_specs=rows)(spread)
    halves = jax.NamedSharding(jax.sharding.Mesh(jax.devices()[:2], "rows"), rows)
    weights = jax.device_put(np.ones(12, np.float32), halves)
    weighted = js.simulate(jax.random.key(1), lambda x: weights * soft(x), THETA, draws=1500)
    return {
        "weighted": weighted.value.tolist(),
        "in context": [in_context, radial().value.tolist()],
        "spread": jax.jit(short_run)(spread).tolist(),
        "target": to_a_target(devices=jax.devices()),
        "by row": jax.jit(by_row)(spread).tolist(),
        "total": float(jax.jit(total)(THETA)),
    }


def as_one_of_two(address, rank):
    jax.distributed.initialize(
        address,
        2,
        int(rank),
        cluster_detection_method="deactivate",
        coordinator_bind_address=address,
    )
    assert (jax.device_count(), jax.local_device_count()) == (2, 1)
    return to_a_target(devices=jax.devices())


def children(*argument_lists):
    root = str(Path(__file__).parent.parent)
    environment = os.environ | {"JAX_PLATFORMS": "cpu", "JAX_NUM_CPU_DEVICES": "1"}
    options = {"env": environment | {"PYTHONPATH": root}, "stdout": subprocess.PIPE, "text": True}
    running = [subprocess.Popen([sys.executable, __file__, *a], **options) for a in argument_lists]
    try:
        outputs = [child.communicate(timeout=600)[0] for child in running]
    finally:
        for child in running:
            child.kill()
    assert [child.returncode for child in running] == [0] * len(running)
    return [json.loads(output.rpartition("RESULT")[2].splitlines()[0]) for output in outputs]


def assert_same(found, expected):
    for ours, theirs, tolerance in zip(found, expected, (1e-6, 1e-3, 0), strict=True):
        np.testing.assert_allclose(ours, theirs, rtol=tolerance)


# A string, so that a child does not start JAX when it imports this file.
on_a_cpu = pytest.mark.skipif("jax.default_backend() != 'cpu'")


@on_a_cpu
def test_the_number_of_devices_changes_only_the_rounding():
    (found,) = children([])
    assert_same(found["target"], to_a_target())
    for name in ("by row", "spread", "weighted"):
        np.testing.assert_allclose(found[name], short_run(THETA), rtol=1e-6)
    np.testing.assert_allclose(*found["in context"], rtol=1e-6)
    assert found["total"] == pytest.approx(float(short_run(THETA).sum()), rel=1e-6)


@on_a_cpu
def test_two_processes_on_loopback():
    with socket.socket() as free:
        free.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{free.getsockname()[1]}"
    first, second = children([address, "0"], [address, "1"])
    assert first == second
    assert_same(first, to_a_target())


@on_a_cpu
def test_the_number_of_threads_changes_only_the_rounding(monkeypatch):
    expected = to_a_target()
    monkeypatch.setattr(workers, "_LEAST_PIECE", 1)
    for cores in (1, 7):
        monkeypatch.setattr(workers, "cores", lambda cores=cores: cores)
        assert_same(to_a_target(), expected)


@pytest.mark.parametrize(
    "run",
    [
        lambda key, theta: js.simulate(key, jnp.tanh, theta, stderr=0.01, devices=jax.devices()),
        lambda key, theta: js.simulate(key, js.james_stein_plus, theta),
        lambda key, theta: js.simulate(key, js.james_stein, theta[:, :3]),
        lambda key, theta: jax.grad(lambda t: js.simulate(key, soft, t).value.sum())(theta),
    ],
    ids=["controls", "radial", "pole", "gradient"],
)
def test_hot_paths_lower_for_cuda_and_tpu_without_float64(run, monkeypatch):
    monkeypatch.setattr(jax, "default_backend", lambda: "gpu")
    leaves = jax.jit(lambda key, theta: jax.tree.leaves(run(key, theta)))
    exported = jax.export.export(leaves, platforms=["cuda", "tpu"])(jax.random.key(0), THETA)
    assert "f64" not in exported.mlir_module()
    assert "callback" not in exported.mlir_module()


def test_bad_devices():
    for devices, error in ([], TypeError), (2, TypeError), (jax.devices() * 2, ValueError):
        with pytest.raises(error, match="devices"):
            short_run(THETA, devices=devices)


class Screen(io.StringIO):
    def __init__(self, terminal):
        super().__init__()
        self.isatty = lambda: terminal


@pytest.mark.parametrize("terminal", [True, False])
def test_a_progress_bar_only_on_a_terminal(terminal, monkeypatch):
    for name in ("_QUIET", "_LEAST_PIECE", "_CORE_PIECE", "_ACCELERATOR_PIECE"):
        monkeypatch.setattr(workers, name, 0 if name == "_QUIET" else 2**20)
    monkeypatch.setenv("TERM", "xterm")
    monkeypatch.setattr(sys, "stderr", screen := Screen(terminal))
    js.simulate(jax.random.key(0), soft, THETA, draws=500_000)  # several blocks, even on a GPU
    assert ("Simulating" in screen.getvalue()) == terminal


def test_ctrl_c_stops_a_call_that_would_take_hours():
    expected = to_a_target()
    # Python drops an interrupt that lands in a callback of its garbage collector, so allow a few.
    presses = [threading.Timer(t, signal.raise_signal, [signal.SIGINT]) for t in (1, 20, 40)]
    for press in presses:
        press.start()
    try:
        with pytest.raises(KeyboardInterrupt):
            js.simulate(jax.random.key(0), soft, THETA, draws=10**12)
    finally:
        for press in presses:
            press.cancel()
    assert to_a_target() == expected  # no work is left in the way


if __name__ == "__main__":
    print(
        "RESULT", json.dumps(as_one_of_two(*sys.argv[1:]) if sys.argv[1:] else on_three_devices())
    )
