"""Workers and replicas. Without `TF_CONFIG`, this process is the only worker and the chief."""

import contextlib
import functools
import json
import os
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

import keras
import tensorflow as tf

from tfssl.errors import UserError

_EXAMPLE_TF_CONFIG = {"cluster": {"worker": ["host1:2222", "host2:2222"]}, "task": {"type": "worker", "index": 0}}


class _Cluster(NamedTuple):
    worker_count: int
    worker_index: int


def get_worker_count() -> int:
    """Returns the number of processes that `TF_CONFIG` names, the chief included."""
    return _parse_tf_config().worker_count


def get_worker_index() -> int:
    """Returns the index of this process among the workers. The chief has index 0."""
    return _parse_tf_config().worker_index


def is_chief() -> bool:
    """Returns whether this is the worker that writes files."""
    return get_worker_index() == 0


@functools.cache  # A second MirroredStrategy in one process breaks the collective operations.
def get_strategy() -> tf.distribute.Strategy:
    """Returns a strategy over all workers and visible GPUs, or over the logical CPUs if there are several."""
    if get_worker_count() > 1:
        return tf.distribute.MultiWorkerMirroredStrategy()
    devices = tf.config.list_logical_devices("GPU") or tf.config.list_logical_devices("CPU")
    if len(devices) > 1:
        return tf.distribute.MirroredStrategy([device.name for device in devices])
    return tf.distribute.get_strategy()


def broadcast_from_chief(value: float, strategy: tf.distribute.Strategy) -> float:
    """Returns the chief's `value` on every worker. It blocks until all workers have called it."""
    if get_worker_count() == 1:
        return value
    contribution = value if is_chief() else 0
    total = strategy.reduce("sum", strategy.run(lambda: tf.constant(contribution, tf.float64)), axis=None)
    return float(total) * get_worker_count() / strategy.num_replicas_in_sync


def distribute_dataset(dataset: tf.data.Dataset, strategy: tf.distribute.Strategy) -> Any:
    """Divides each batch of `dataset`, which is this worker's shard of the global batch, among its replicas.

    With one worker the dataset is returned unchanged, and `fit` distributes it.
    """
    if get_worker_count() == 1:
        return dataset
    local_replica_count = strategy.num_replicas_in_sync // get_worker_count()

    def split_batch(batch: dict) -> tf.data.Dataset:
        stacked = tf.nest.map_structure(lambda field: tf.stack(tf.split(field, local_replica_count)), batch)
        return tf.data.Dataset.from_tensor_slices(stacked)

    return strategy.distribute_datasets_from_function(lambda _: dataset.flat_map(split_batch))


def get_replica_index() -> int:
    """Returns the index of the calling replica among the replicas of all workers."""
    return int(tf.get_static_value(tf.distribute.get_replica_context().replica_id_in_sync_group))


def get_local_replica_index() -> int:
    """Returns the index of the calling replica among the replicas of its worker."""
    return get_replica_index() % (tf.distribute.get_strategy().num_replicas_in_sync // get_worker_count())


@contextlib.contextmanager
def isolate_replica(variables: Iterable[keras.Variable]) -> Iterator[None]:
    """Traces the block as if the calling replica were the only one.

    A Keras optimizer all-reduces its gradients and synchronizes the replicas, which XLA cannot compile. In this block
    `variables` refer to the calling replica's copies and the strategy has one device, so the optimizer does neither.
    The caller must keep the copies equal, by giving every replica the same gradients.

    Args:
        variables: Every distributed variable that the block reads or assigns.
    """
    if tf.distribute.get_strategy().num_replicas_in_sync == 1:
        yield
        return
    index = get_local_replica_index()
    device = tf.distribute.get_strategy().extended.worker_devices[index]
    originals = [(variable, variable.value) for variable in variables]
    try:
        for variable, value in originals:
            if isinstance(value, tf.distribute.DistributedValues):
                variable._value = value.values[index]  # Keras has no public way to rebind a variable.
        with tf.distribute.ReplicaContext(tf.distribute.OneDeviceStrategy(device), 0):
            yield
    finally:
        for variable, value in originals:
            variable._value = value


def _parse_tf_config() -> _Cluster:
    try:
        config = json.loads(os.environ.get("TF_CONFIG") or "{}")
        cluster = config.get("cluster", {})
        tasks = [(kind, index) for kind in ("chief", "worker") for index in range(len(cluster.get(kind, ())))]
        if not tasks:
            return _Cluster(worker_count=1, worker_index=0)
        return _Cluster(len(tasks), tasks.index((config["task"]["type"], int(config["task"]["index"]))))
    except (ValueError, KeyError, TypeError, AttributeError) as error:
        raise UserError(
            f"TF_CONFIG does not name this worker ({error}). Use the form {json.dumps(_EXAMPLE_TF_CONFIG)}"
        ) from error
