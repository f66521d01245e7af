"""Which devices train."""

import json
import os
import shutil
import subprocess
from pathlib import Path

import tensorflow as tf

from tf_cardio.core.errors import CardioError


def choose_strategy(cpu_replicas: int) -> tf.distribute.Strategy:
    """Every worker of TF_CONFIG; else `cpu_replicas` CPU devices, every GPU, or the CPU."""
    if _is_cluster():
        if cpu_replicas:
            raise CardioError("--cpu_replicas is for one machine; drop it, or unset TF_CONFIG.")
        return tf.distribute.MultiWorkerMirroredStrategy()
    if not cpu_replicas:
        gpus = tf.config.list_logical_devices("GPU")
        return tf.distribute.MirroredStrategy([gpu.name for gpu in gpus] or ["CPU:0"])
    cpu = tf.config.list_physical_devices("CPU")[0]
    if len(tf.config.get_logical_device_configuration(cpu) or [cpu]) < cpu_replicas:
        devices = [tf.config.LogicalDeviceConfiguration()] * cpu_replicas
        try:
            tf.config.set_logical_device_configuration(cpu, devices)
        except RuntimeError:
            raise CardioError(
                "--cpu_replicas needs a TensorFlow that has run nothing yet; use a new process."
            ) from None
    return tf.distribute.MirroredStrategy(
        [f"CPU:{index}" for index in range(cpu_replicas)], tf.distribute.ReductionToOneDevice()
    )


def describe(strategy: tf.distribute.Strategy) -> list[str]:
    """Lines that name this machine's devices, and say if a GPU is there that can't be used."""
    gpus, names = tf.config.get_visible_devices("GPU"), []
    for device in map(tf.DeviceSpec.from_string, strategy.extended.worker_devices):
        name = f"{device.device_type}:{device.device_index or 0}"
        # A program may have split a GPU into several logical ones.
        if device.device_type == "GPU" and device.device_index < len(gpus):
            details = tf.config.experimental.get_device_details(gpus[device.device_index])
            name += f" ({details.get('device_name', 'GPU')})"
        names.append(name)
    count = strategy.num_replicas_in_sync
    replicas = f"{count} replica" + "s" * (count > 1) + " over all workers" * (count > len(names))
    lines = [f"Devices: {', '.join(names)}; {replicas}."]
    is_hidden = os.environ.get("CUDA_VISIBLE_DEVICES") in ("", "-1")
    if not tf.config.list_physical_devices("GPU") and not is_hidden and _has_nvidia_gpu():
        cause = (
            "check the driver, CUDA's libraries and CUDA_VISIBLE_DEVICES. "
            "TF_CPP_MIN_LOG_LEVEL=0 shows its reasons"
            if tf.test.is_built_with_cuda()
            else "this build has no CUDA, so install one that has"
        )
        lines.append(f"This machine has an NVIDIA GPU that TensorFlow can't use: {cause}.")
    return lines


def _has_nvidia_gpu() -> bool:
    """WSL and Windows have no device file, and nvidia-smi fails when the driver is at fault."""
    if any(Path("/dev").glob("nvidia[0-9]*")):
        return True
    if not (program := shutil.which("nvidia-smi")):
        return False
    try:
        return b"GPU 0" in subprocess.run([program, "-L"], capture_output=True, timeout=10).stdout
    except (OSError, subprocess.TimeoutExpired):
        return False


def _is_cluster() -> bool:
    try:
        config = json.loads(os.environ.get("TF_CONFIG") or "{}")
        if "cluster" not in config:
            return False
        task = config["task"]
        config["cluster"][task["type"]][int(task["index"])]
    except (ValueError, LookupError, TypeError):
        raise CardioError(
            'TF_CONFIG is not valid; set it to {"cluster": {"worker": ["HOST:PORT", ...]}, '
            '"task": {"type": "worker", "index": 0}}, with this machine\'s index.'
        ) from None
    return True


def is_chief(strategy: tf.distribute.Strategy) -> bool:
    return bool(strategy.extended.should_checkpoint)


def total_over_replicas(strategy: tf.distribute.Strategy, value: float) -> float:
    """Every worker calls this with its own value, which counts once for each of its replicas."""
    return float(strategy.reduce("SUM", strategy.run(lambda: tf.constant(value, tf.float64)), None))
