"""The papers' claims, and ours, each as comparisons that must all come out its way."""

from typing import NamedTuple

from tf_cardio.experiments.reproduce.rows import PROBLEMS, Row


class Exceeds(NamedTuple):
    """That `metric` is larger in `row` than in `other`. None stands for zero.

    Attributes:
        other_metric: Read from `other`, which is then the same row, in place of `metric`.
    """

    metric: str
    row: Row | None
    other: Row | None
    other_metric: str = ""


def _dice(row: str, *others: str) -> list[Exceeds]:
    return [Exceeds("dice", Row(row), Row(other)) for other in others]


_ALL, _ONE = Row("cvae_123"), Row("cvae_1")
_MASS = "mass_difference_percent"
_CVAE_CLAIMS = {
    "The CVAE beats TL-net": _dice("cvae_123", "tl_net"),
    "Three views beat one": _dice("cvae_123", "cvae_1"),
    "Three views beat any two": _dice("cvae_123", "cvae_12", "cvae_13", "cvae_23"),
    "The short-axis view matters least": _dice("cvae_12", "cvae_13", "cvae_23"),
    "Pretraining the view encoder doesn't help": _dice("cvae_123", "pcvae_123"),
    "α under 0.5 does worse on unseen hearts": _dice(
        "cvae_123", "cvae_123_alpha_0.1", "cvae_123_alpha_0.01"
    ),
    "α over 2 does worse": _dice("cvae_123", "cvae_123_alpha_10"),
    "The Dice loss overestimates mass": [Exceeds(_MASS, _ALL, None)],
    "Cross-entropy underestimates mass": [Exceeds(_MASS, None, Row("cvae_123_cross_entropy"))],
    "Fewer views give more uncertainty": [Exceeds("uncertain_ml", _ONE, _ALL)],
    "Uncertainty lies where the errors are": [
        Exceeds("error_rate_where_uncertain", _ONE, _ONE, "error_rate_where_certain")
    ],
    "Ours: the confidence map beats a blur": [
        Exceeds("blur_brier_ml", _ALL, _ALL, "brier_ml"),
        Exceeds("error_precision", _ALL, _ALL, "blur_error_precision"),
    ],
    "Ours: z adds accuracy": _dice("cvae_123", "regressor"),
    "Ours: the CVAE beats the TL-net variant": _dice("cvae_123", "tl_net_views"),
    "Ours: the CVAE beats interpolation": _dice("cvae_123", "interpolation"),
}


def _both_dice(problem: str, row: str, *others: str) -> list[Exceeds]:
    return [
        Exceeds(f"dice_{region}", Row(row, problem), Row(other, problem))
        for other in others
        for region in ("cavities", "myocardium")
    ]


_DNLS_CLAIMS = {
    f"{claim} ({problem})": tests
    for problem in PROBLEMS
    for claim, tests in {
        "DNLS beats both baselines": _both_dice(problem, "dnls", "vanilla_cnn", "crf_cnn"),
        "The CRF improves the vanilla CNN": _both_dice(problem, "crf_cnn", "vanilla_cnn"),
        "DNLS keeps the cavities inside the wall": [
            Exceeds("open_slices_percent", Row("vanilla_cnn", problem), Row("dnls", problem))
        ],
        "Ours: the level set adds accuracy": _both_dice(problem, "dnls", "argmax"),
        "Ours: converged, it adds accuracy": _both_dice(problem, "dnls_converged", "argmax"),
    }.items()
}

CLAIMS = {"cvae": _CVAE_CLAIMS, "dnls": _DNLS_CLAIMS}
