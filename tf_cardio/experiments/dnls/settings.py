"""The settings of the DNLS paper's two networks, and of the control that has none."""

import dataclasses
import importlib.util

from tf_cardio.core.errors import CardioError
from tf_cardio.core.settings import Settings, TrainingSettings, alpha_setting, setting


@dataclasses.dataclass(frozen=True)
class RefinementSettings(Settings):
    """The problem, and the way from probabilities to labels."""

    needs_images = True

    regions: str = setting(
        "biventricular",
        "Which ventricles; derived_rv_wall also draws a wall around the RV.",
        choices=("biventricular", "lv", "derived_rv_wall"),
        inherited=True,
    )
    refinement: str = setting(
        "level_set", "From probabilities to labels.", choices=("level_set", "argmax", "crf")
    )
    level_set_lambda: float = setting(1.0, "λ, weight of the contours' length.", at_least=0)
    level_set_epsilon: float = setting(1.5, "ε, width of the Heaviside step.", above=0)
    level_set_c1: float = setting(0.0, "c₁, the level of the endocardium.")
    level_set_c2: float = setting(8.0, "c₂, the level of the epicardium.")
    level_set_time_step: float = setting(0.1, "Time step of eq. 8.", above=0)
    level_set_iterations: int = setting(200, "Steps of eq. 8.", at_least=0, at_most=10**6)

    def check(self) -> None:
        if self.level_set_c1 >= self.level_set_c2:
            raise CardioError("The levels must rise: set --level_set_c1 below --level_set_c2.")


@dataclasses.dataclass(frozen=True)
class TruthSettings(RefinementSettings):
    refinement: str = setting("level_set", "Of the truth.", choices=("level_set", "argmax"))


@dataclasses.dataclass(frozen=True)
class VanillaSettings(RefinementSettings, TrainingSettings):
    slices_per_subject: int = setting(0, "Slices in a batch; 0 for all.", at_least=0)
    crop_size: int = setting(160, "Pixels across a training image.", at_least=32, at_most=160)

    def check(self) -> None:
        super().check()
        if self.crop_size % 16:
            raise CardioError(f"--crop_size={self.crop_size} must be a multiple of 16.")

    def missing_extra(self) -> str:
        return "crf" * (self.refinement == "crf" and not importlib.util.find_spec("pydensecrf"))


@dataclasses.dataclass(frozen=True)
class DNLSSettings(VanillaSettings):
    alpha: float = alpha_setting()
