"""A model folder as a SavedModel that needs TensorFlow alone."""

from tf_cardio.core import own_files, storage
from tf_cardio.core.errors import CardioError
from tf_cardio.core.storage import Place
from tf_cardio.experiments import folders, table

_GRAPH = "saved_model.pb"
_PARTS = {_GRAPH, "fingerprint.pb", "variables", "assets"}


def export(model_dir: Place, output_dir: Place) -> list[str]:
    """Writes `output_dir`, which must be new or empty, and returns the signatures' names."""
    settings = folders.read_record(model_dir).settings
    if not (exporter := table.MODELS[settings.model].exporter):
        raise CardioError(f"The {settings.model} model is not TensorFlow; export another.")
    if not _is_free(output_dir):
        raise CardioError(f"{output_dir} holds other files; give a new or empty --output_dir.")
    make = table.code(exporter)
    import tensorflow as tf

    from tf_cardio.layers import device

    # The same graph from any machine. The stock layers could be very slow on a CPU.
    with device.assuming(is_gpu=False), own_files.writing(output_dir, or_refuse=True) as draft:
        model, signatures = make(model_dir, settings)
        root = tf.Module()
        root.weights = [variable.value for variable in model.variables]
        tf.saved_model.save(root, str(draft.path), signatures)
    return list(signatures)


def _is_free(folder: Place) -> bool:
    """Empty, but for what an export that was cut short has left."""
    names = {path.name for path in storage.children(folder)}
    is_whole = _GRAPH in names and storage.INCOMING not in names
    return not is_whole and {name for name in names if not name.startswith(".")} <= _PARTS
