"""Arguments that are spread over devices, and the devices that are to share the draws."""

from typing import Any

import jax
import numpy as np
from jax.sharding import AbstractMesh, Mesh, PartitionSpec, reshard

from jshrink.inputs import is_traced


def whole(array: Any) -> Any:
    """An array that is tied to no device, or if it is traced, that each device holds whole."""
    if not is_traced(array):
        return np.asarray(array)
    sharding = jax.typeof(array).sharding
    return reshard(array, sharding.update(spec=PartitionSpec())) if any(sharding.spec) else array


def surrounding(*trees: Any) -> AbstractMesh:
    """The mesh of any traced leaf, or else that of ``jax.set_mesh``. It may be empty."""
    types = [jax.typeof(leaf) for leaf in jax.tree.leaves(trees) if is_traced(leaf)]
    if any(t.manual_axis_type.varying for t in types):
        raise TypeError("To simulate inside your own jax.shard_map, give it check_vma=False.")
    meshes = (t.sharding.mesh for t in types if not t.sharding.mesh.empty)
    return next(meshes, jax.sharding.get_abstract_mesh())


def as_mesh(devices: Any, around: AbstractMesh) -> Mesh | AbstractMesh | None:
    """The mesh that shares the draws. JAX allows none but the one ``around``, if there is one."""
    if devices is None:
        return None
    flat = np.ravel(devices.devices if isinstance(devices, Mesh) else devices).tolist()
    if not flat or not all(isinstance(device, jax.Device) for device in flat):
        raise TypeError(f"devices must be some of jax.devices(), or a Mesh, not {devices!r:.60}.")
    if len(set(flat)) < len(flat):
        raise ValueError("devices names a device twice.")
    if around.empty:
        return Mesh(np.array(flat), ("blocks",))
    if around.size != len(flat) or around.manual_axes:
        raise ValueError(
            f"devices must be those of the mesh that is in use, which has {around.size}, and "
            "cannot be given inside jax.shard_map."
        )
    return around
