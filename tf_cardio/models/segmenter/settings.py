"""The segmenter's settings."""

import dataclasses

from tf_cardio.core.settings import TrainingSettings, alpha_setting, setting


@dataclasses.dataclass(frozen=True)
class SegmenterSettings(TrainingSettings):
    needs_images = True

    alpha: float = alpha_setting()
    drawn_share: float = setting(0.18, "Of examples from drawn stacks.", at_least=0, at_most=1)
    plain_share: float = setting(0.0, "Of examples left as they look.", at_least=0, at_most=1)
    base_labels: str = setting(
        "disputed", "trusted learns where your labels end.", choices=("disputed", "trusted")
    )
    refinement: str = setting("level_set", "Of the labels.", choices=("level_set", "argmax"))

    def architecture(self) -> dict[str, bool]:
        return {"has_omission": True}
