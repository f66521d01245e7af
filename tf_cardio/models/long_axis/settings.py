"""The long-axis model's settings."""

import dataclasses

from tf_cardio.core.settings import TrainingSettings, setting


@dataclasses.dataclass(frozen=True)
class LongAxisSettings(TrainingSettings):
    needs_images = takes_views = True

    teacher: str = setting(
        "", "A long-axis model that fills in the labels of the real views.", free=True, path=True
    )
