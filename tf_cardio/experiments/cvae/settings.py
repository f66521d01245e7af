"""The settings of each kind of row in Table I."""

import dataclasses
from typing import Any

from tf_cardio.core.errors import CardioError
from tf_cardio.core.settings import Settings, ShapeSettings, alpha_setting, setting


@dataclasses.dataclass(frozen=True)
class _Views(Settings):
    views: tuple[int, ...] = setting(
        (1, 2, 3), "1 and 2 are long-axis, 3 short-axis.", inherited=True
    )

    def check(self) -> None:
        if not self.views or not set(self.views) <= {1, 2, 3}:
            raise CardioError("--views takes one or more of 1, 2 and 3, such as --views=1,3.")
        object.__setattr__(self, "views", tuple(sorted(set(self.views))))

    def architecture(self) -> dict[str, Any]:
        return super().architecture() | {"view_count": len(self.views)}


class InterpolationSettings(_Views):
    def check(self) -> None:
        super().check()
        if not {1, 2} <= set(self.views):
            raise CardioError("Interpolation needs both long-axis views: use --views=1,2 or 1,2,3.")


@dataclasses.dataclass(frozen=True)
class AutoencoderSettings(ShapeSettings):
    # No flag where the model ignores them.
    views = _Views.views

    latent_size: int = setting(125, "Of z and of x.", at_least=1, at_most=4096, inherited=True)
    reconstruction_loss: str = setting("dice", "The loss of Ŷ.", choices=("dice", "cross_entropy"))
    rotation_degrees: float = setting(6.0, "σ of the rotation about each axis.", at_least=0)
    morphology_probability: float = setting(0.5, "Of a closing or opening.", at_least=0, at_most=1)

    def architecture(self) -> dict[str, Any]:
        return {"latent_size": self.latent_size}


@dataclasses.dataclass(frozen=True)
class VAESettings(AutoencoderSettings):
    alpha: float = alpha_setting()
    kl_reduction: str = setting("mean", "KL over z's dimensions.", choices=("mean", "sum"))
    confidence_samples: int = setting(
        0, "Also score a confidence map of this many samples.", at_least=0, at_most=10**5, free=True
    )

    def architecture(self) -> dict[str, Any]:
        return super().architecture() | {"conditional": isinstance(self, _Views)}


@dataclasses.dataclass(frozen=True)
class CVAESettings(_Views, VAESettings):
    pass


@dataclasses.dataclass(frozen=True)
class PCVAESettings(CVAESettings):
    autoencoder_share: float = setting(0.1, "Share of steps in stage 1.", at_least=0, at_most=0.99)

    def architecture(self) -> dict[str, Any]:
        return super().architecture() | {"pretrained_views": True}


@dataclasses.dataclass(frozen=True)
class RegressorSettings(_Views, AutoencoderSettings):
    pass


@dataclasses.dataclass(frozen=True)
class TLNetSettings(RegressorSettings):
    autoencoder_share: float = setting(0.5, "Share of steps in stage 1.", at_least=0)
    regression_share: float = setting(0.2, "Share of steps in stage 2.", at_least=0)
    tl_code_weight: float = setting(0.005, "Weight of the codes' distance.", at_least=0)
    tl_joint_code: str = setting("volume", "The last stage's code.", choices=("volume", "views"))

    def check(self) -> None:
        super().check()
        if self.autoencoder_share + self.regression_share >= 1:
            raise CardioError("--autoencoder_share and --regression_share must sum to under 1.")
