import functools
import gc
import zlib
from pathlib import Path

import filelock
import pytest

from tf_cardio.core.runtime import start_tensorflow

# Tracing makes millions of objects, which the collector would go over again and again.
gc.set_threshold(100_000)
start_tensorflow()

import tensorflow as tf  # noqa: E402

# Devices can be added only before TensorFlow first runs, so every test process gets two.
tf.config.set_logical_device_configuration(
    tf.config.list_physical_devices("CPU")[0], [tf.config.LogicalDeviceConfiguration()] * 2
)

SHARED_DATA = Path(__file__).parents[2] / "shared" / "data"


@pytest.fixture(scope="session")
def shared_data():
    if not SHARED_DATA.is_dir():
        pytest.skip("needs the real scans in ../shared/data")
    return SHARED_DATA


@pytest.fixture(scope="session", autouse=True)
def private_cache(tmp_path_factory):
    """Keeps prepared datasets out of the user's own cache, in subprocesses too."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("XDG_CACHE_HOME", str(tmp_path_factory.mktemp("cache")))
        yield


@pytest.fixture(scope="session")
def trained(tmp_path_factory, worker_id):
    """`trained(*flags)` is a model folder, trained once however many tests or workers ask."""
    from runs import train

    own = tmp_path_factory.getbasetemp()
    root = own if worker_id == "master" else own.parent

    def folder(*flags):
        path = root / f"model_{zlib.crc32(repr(flags).encode())}"
        with filelock.FileLock(f"{path}.lock"):
            return train(path, *flags)

    return functools.cache(folder)
