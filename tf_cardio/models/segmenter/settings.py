"""The segmenter's settings."""

import dataclasses

from tf_cardio.core.settings import TrainingSettings, alpha_setting, setting


@dataclasses.dataclass(frozen=True)
class SegmenterSettings(TrainingSettings):
    needs_images = True

    alpha: float = alpha_setting()
    base_labels: str = setting(
        "disputed", "trusted learns where your labels end.", choices=("disputed", "trusted")
    )
    refinement: str = setting("level_set", "Of the labels.", choices=("level_set", "argmax"))

    def architecture(self) -> dict[str, bool]:
        return {"has_omission": True}
