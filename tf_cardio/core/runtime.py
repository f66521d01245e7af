"""Starting TensorFlow, and keeping the cores busy beside it."""

import importlib.util
import os
import re
import sys
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

from tf_cardio.core.errors import CardioError

Item = TypeVar("Item")
Result = TypeVar("Result")

# One item can be in the network while another is in NumPy. More would only cost memory.
THREADS = 2
OLDEST_TENSORFLOW = (2, 18)
# Earlier ones neither save nor load a layer in a list of lists, and say nothing of it.
OLDEST_KERAS = (3, 15)


def overlapped(function: Callable[[Item], Result], items: Iterable[Item]) -> list[Result]:
    """`map` in threads. After an error, the items that have not begun are dropped."""
    with ThreadPoolExecutor(THREADS) as pool:
        return list(pool.map(function, items))


def start_tensorflow() -> None:
    """Imports TensorFlow with its quick CPU kernels on and its start-up chatter off.

    A variable that the user has set wins. If TensorFlow is already loaded, all that changes is that
    a GPU which it has not used yet gives memory as it is needed.
    """
    os.environ.setdefault("TF_FORCE_GPU_ALLOW_GROWTH", "true")
    if "tensorflow" not in sys.modules:
        if not importlib.util.find_spec("tensorflow"):
            raise CardioError("TensorFlow is not installed; add any build of it, as in the README.")
        _import_tensorflow()
    import tensorflow

    if _release(tensorflow.__version__) < OLDEST_TENSORFLOW:
        raise CardioError(
            f"TensorFlow {tensorflow.__version__} is too old; install "
            f"{_dotted(OLDEST_TENSORFLOW)} or later."
        )


def require_keras() -> None:
    import keras

    if _release(keras.__version__) < OLDEST_KERAS:
        raise CardioError(
            f"Keras {keras.__version__} would leave some layers at random weights; run "
            f'pip install "keras>={_dotted(OLDEST_KERAS)}", which leaves TensorFlow as it is.'
        )


def _release(version: str) -> tuple[int, ...]:
    return tuple(map(int, re.findall(r"\d+", version)[:2]))


def _dotted(release: tuple[int, ...]) -> str:
    return ".".join(map(str, release))


def _import_tensorflow() -> None:
    # TensorFlow turns oneDNN on only for AVX-512, but it doubles the speed on AVX2 as well.
    os.environ.setdefault("TF_ENABLE_ONEDNN_OPTS", "1")
    # Keras would otherwise follow a ~/.keras/keras.json written for another project.
    os.environ["KERAS_BACKEND"] = "tensorflow"
    if "TF_CPP_MIN_LOG_LEVEL" in os.environ:
        import tensorflow

        return
    os.environ["TF_CPP_MIN_LOG_LEVEL"] = "3"
    # The first lines come from C++ before it has read the variable above.
    stderr = os.dup(2)
    try:
        with open(os.devnull, "w") as null:  # noqa: PTH123
            os.dup2(null.fileno(), 2)
            import tensorflow
    finally:
        os.dup2(stderr, 2)
        os.close(stderr)
    tensorflow.get_logger().setLevel("ERROR")
