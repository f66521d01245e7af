"""A trained model folder, cut down to what others need to use and check it."""

import json
import tempfile
from pathlib import Path

from tf_cardio.core import files
from tf_cardio.core.errors import CardioError
from tf_cardio.core.storage import Place
from tf_cardio.experiments import folders
from tf_cardio.training import model_folder
from tf_cardio.training.model_folder import BEST_MODEL, HISTORY, INTERVALS, RECORD, TUNED_CRF

# What `train` writes for use, beside the record. Only some models have the last two.
_KEPT = (BEST_MODEL, HISTORY, TUNED_CRF, INTERVALS)


def pack(model_dir: Place, output_dir: Path) -> None:
    """Copies the best weights, the history and the record, without this machine's paths."""
    settings, folder = folders.read_record(model_dir).settings, model_folder.locate(model_dir)
    if output_dir.exists() and any(output_dir.iterdir()):
        raise CardioError(f"{output_dir} holds other files; give a new or empty --output_dir.")
    reached = max((row["step"] for row in model_folder.read_history(folder)), default=0)
    if reached < getattr(settings, "steps", 0):
        raise CardioError(f"{model_dir} has not finished training; run its `train` command again.")
    record = json.loads((folder / RECORD).read_bytes())
    for name in settings.names("path"):
        value = getattr(settings, name)
        if isinstance(value, tuple):
            # `eval` needs the kinds of the extra datasets, to know that their subjects are absent.
            record["settings"][name] = [f"{entry.partition(':')[0]}:" for entry in value]
        else:
            record["settings"][name] = value if value in model_folder.SHIPPED else ""
    output_dir.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix=".", dir=output_dir.parent) as temporary:
        draft = Path(temporary, "model")
        files.write_json(draft / RECORD, record)
        for name in (name for name in _KEPT if (folder / name).is_file()):
            (draft / name).write_bytes((folder / name).read_bytes())
        draft.replace(output_dir)
