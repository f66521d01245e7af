"""The settings that models share. Each field is a flag of the same name.

Schedules differ by model, so their fields have no meaningful default here: `flags/` holds them.
"""

import dataclasses
import math
from pathlib import Path
from typing import Any

from tf_cardio.core import storage
from tf_cardio.core.errors import CardioError

# TensorFlow 1's default, as both papers had it. Keras's is 1e-7.
ADAM_EPSILON = 1e-8
DATASETS = ("acdc", "mnms", "phantom", "ukdhp", "folder", "four_chamber")


def setting(default: Any, text: str, **rules: Any) -> Any:
    """A field with help `text`. Rules: `choices`, `at_least`, `above`, `at_most`; `free`, for a
    setting that may change when a run carries on; `path`, for one that names folders, with `url`
    if they may be URLs; and `inherited`, for one that --init_from implies."""
    return dataclasses.field(default=default, metadata={"help": text, **rules})


def alpha_setting() -> Any:
    return setting(1.0, "α: weight of DNLS's edge loss or the CVAE's KL.", at_least=0)


@dataclasses.dataclass(frozen=True)
class Settings:
    """The data. Each model's own settings extend these, and override the last three methods."""

    needs_images = False
    # Whether the images are long-axis views, not short-axis stacks.
    takes_views = False

    model: str = setting("dnls", "What to train.")
    dataset: str = setting("acdc", "The data.", choices=DATASETS)
    data_dir: str = setting("", "The dataset's folder; only read.", free=True, path=True)
    cache_dir: str = setting("", "Prepared data; empty for the user's cache.", free=True, path=True)
    frames: tuple[str, ...] = setting((), "Frames to use, such as ED,ES; empty for all.")
    label_values: tuple[str, ...] = setting(
        ("lv=1", "wall=2", "rv=3", "rv_wall=4"),
        "What the values mean, in --dataset=folder or to reconstruct.",
    )
    phantom_subjects: int = setting(100, "Hearts in --dataset=phantom.", at_least=3, at_most=10**5)
    phantom_groups: tuple[str, ...] = setting((), "Kinds of phantom; empty for all four.")

    def __post_init__(self) -> None:
        check_rules(self)
        self.check()

    @classmethod
    def names(cls, rule: str = "help") -> list[str]:
        return [field.name for field in dataclasses.fields(cls) if rule in field.metadata]

    def fixed(self) -> dict[str, Any]:
        """Those that are not `free`."""
        return {k: v for k, v in vars(self).items() if k not in self.names("free")}

    def portable(self) -> dict[str, Any]:
        """Without this machine's paths."""
        return {k: v for k, v in vars(self).items() if k not in self.names("path")}

    def absolute(self) -> dict[str, Any]:
        """With paths that hold from any folder."""
        return vars(self) | {
            name: absolute_path(getattr(self, name)) for name in self.names("path")
        }

    def conflicts_with(self, other: "Settings", also: str = "") -> list[str]:
        """How `other` differs in the settings that are not `free`, and in `also`."""
        return [
            f"{flag_text(name, old)} there, {flag_text(name, new)} here"
            for name, old in vars(self).items()
            if name in (*self.fixed(), also) and old != (new := getattr(other, name, old))
        ]

    def check(self) -> None:
        """Refuses values that don't go together."""

    def architecture(self) -> dict[str, Any]:
        """The arguments of the model's Keras class."""
        return {}

    def missing_extra(self) -> str:
        """The package's extra, if any, that these settings need and that is not installed."""
        return ""


@dataclasses.dataclass(frozen=True)
class TrainingSettings(Settings):
    init_from: str = setting(
        "", "Start from this model, such as shipped/segmenter.", path=True, url=True
    )
    extra_data: tuple[str, ...] = setting(
        (), "More to learn from, as mnms:DIR,folder:DIR,whole_hearts:DIR.", free=True, path=True
    )
    extra_phantoms: int = setting(0, "Phantoms added for training.", at_least=0, at_most=10**5)
    seed: int = setting(0, "Fixes the weights' start and every batch.", at_least=0, at_most=2**31)
    steps: int = setting(1, "Training steps; raise it to extend a run.", at_least=1, free=True)
    batch_size: int = setting(1, "Subjects in the global batch.", at_least=1, at_most=4096)
    optimizer: str = setting("adam", "The papers use Adam.", choices=("adam", "muon"))
    learning_rate: float = setting(1e-3, "The optimiser's learning rate.", above=0)
    learning_rate_decay: str = setting(
        "constant", "cosine also warms up.", choices=("constant", "cosine")
    )
    weight_decay: float = setting(0.0, "Decoupled decay of the kernels.", at_least=0)
    precision: str = setting(
        "float32", "Of the networks.", choices=("float32", "mixed_float16", "mixed_bfloat16")
    )
    cpu_replicas: int = setting(
        0, "Mirror over this many CPU devices, not the GPUs.", at_least=0, at_most=64, free=True
    )
    validate_every: int = setting(1000, "Steps between validations.", at_least=1, free=True)
    validation_cases: int = setting(300, "Most cases in a validation.", at_least=1)
    checkpoint_minutes: float = setting(5.0, "Most time between saves.", at_least=0, free=True)


@dataclasses.dataclass(frozen=True)
class ShapeSettings(TrainingSettings):
    extra_labels_dir: str = setting("", "ACDC label stacks to learn from.", free=True, path=True)


def absolute_path(value: Any) -> Any:
    if isinstance(value, str):
        is_name = value.startswith("shipped/") and not Path(value).exists()
        return value if is_name or not value else str(storage.place(value).resolve())
    return tuple(f"{kind}:{absolute_path(path)}" for kind, path in (v.split(":", 1) for v in value))


def flag_text(name: str, value: Any) -> str:
    return f"--{name}={','.join(map(str, value)) if isinstance(value, tuple | list) else value}"


def check_rules(settings: Any) -> None:
    """Refuses a dataclass of `setting` fields if a value breaks its rules."""
    for field in dataclasses.fields(settings):
        value, rules = getattr(settings, field.name), field.metadata
        if "path" in rules and "url" not in rules:
            # Each entry of a list is KIND:FOLDER.
            for path in [value] if isinstance(value, str) else [v.split(":", 1)[-1] for v in value]:
                storage.local(path, f"--{field.name}: ")
        if isinstance(value, float) and not math.isfinite(value):
            expected = "a finite number"
        elif "choices" in rules and value not in rules["choices"]:
            expected = "one of " + ", ".join(rules["choices"])
        elif "at_least" in rules and value < rules["at_least"]:
            expected = f"at least {rules['at_least']}"
        elif "above" in rules and value <= rules["above"]:
            expected = f"more than {rules['above']}"
        elif "at_most" in rules and value > rules["at_most"]:
            expected = f"at most {rules['at_most']}"
        else:
            continue
        raise CardioError(f"{flag_text(field.name, value)} is not allowed; give {expected}.")
