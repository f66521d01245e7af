"""The rows of both tables, and the numbers that the papers print for them."""

import dataclasses
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from tf_cardio.core.settings import Settings
from tf_cardio.experiments import flagfiles, table

# Fewer steps than this only try the machinery, on a few phantoms.
TRIAL_STEPS = 100
PAPERS_PROBLEM = "derived_rv_wall"
PROBLEMS = (PAPERS_PROBLEM, "biventricular", "lv", "thick_rv_wall")
SEEDED_ROWS = ("cvae_123", "tl_net")
# The long schedule is for these, and for DNLS on the paper's problem. The rest keep the short one.
LONG_ROWS = ("ae", "cvae_1", "cvae_123", "tl_net", "regressor")
ALPHAS = ("0.01", "0.1", "10")

# Flagfile: the row's name, then Dice [%], Hausdorff [mm] and MassDiff [%], each mean ± s.e.m.
TABLE_I = {
    "vae_0": ("VAE_0", "65.48 ± 0.38", "9.32 ± 0.06", "35.37 ± 0.70"),
    "cvae_1": ("CVAE_1", "78.08 ± 0.33", "5.29 ± 0.04", "3.94 ± 0.38"),
    "cvae_23": ("CVAE_23", "82.90 ± 0.21", "4.43 ± 0.04", "3.93 ± 0.19"),
    "cvae_12": ("CVAE_12", "85.21 ± 0.20", "4.46 ± 0.04", "3.73 ± 0.19"),
    "cvae_13": ("CVAE_13", "83.18 ± 0.18", "4.77 ± 0.04", "3.69 ± 0.19"),
    "cvae_123": ("CVAE_123", "87.92 ± 0.15", "3.99 ± 0.03", "2.70 ± 0.14"),
    "pcvae_123": ("pCVAE_123", "87.63 ± 0.16", "4.04 ± 0.04", "3.05 ± 0.16"),
    "tl_net": ("TL_net", "82.60 ± 0.23", "4.66 ± 0.04", "3.85 ± 0.19"),
    "ae": ("AE", "90.45 ± 0.12", "3.46 ± 0.03", "1.50 ± 0.10"),
    "cvae_2": ("CVAE_2",),
    "cvae_3": ("CVAE_3",),
    "regressor": ("regressor (no z)",),
    "tl_net_views": ("TL_net variant",),
    "interpolation": ("interpolation",),
    "cvae_123_cross_entropy": ("CVAE_123, cross-entropy",),
    **{f"cvae_123_alpha_{alpha}": (f"CVAE_123, α = {alpha}",) for alpha in ALPHAS},
}
# Flagfile: the row's name, then Dice of cavities and of myocardium, mean ± s.d., and time.
TABLE_1 = {
    "vanilla_cnn": ("Vanilla CNN", "0.902 ± 0.047", "0.703 ± 0.091", "~0.06"),
    "crf_cnn": ("CRF-CNN", "0.911 ± 0.045", "0.712 ± 0.082", "~2"),
    "argmax": ("argmax",),
    "dnls": ("DNLS", "0.925 ± 0.032", "0.772 ± 0.058", "~5"),
    "dnls_converged": ("DNLS, converged",),
    "true_argmax": ("truth, argmax",),
    "true_level_set": ("truth, level set",),
    "true_converged": ("truth, converged",),
}
# Rows that only refine another row's model.
_MODEL_OF = {
    "crf_cnn": "vanilla_cnn",
    **dict.fromkeys(("argmax", "dnls_converged"), "dnls"),
    **dict.fromkeys(("true_argmax", "true_converged"), "true_level_set"),
}
_NAME = re.compile(r"(?:(\w+)/)?(.+?)(_brief)?(?:_seed(\d+))?$")


@dataclasses.dataclass(frozen=True)
class Row:
    """One run. `problem` is empty for the CVAE.

    Attributes:
        is_brief: The short twin of a long row, for the short rows to be compared with.
    """

    flagfile: str
    problem: str = ""
    seed: int = 0
    is_brief: bool = False

    @property
    def name(self) -> str:
        name = self.flagfile + "_brief" * self.is_brief + f"_seed{self.seed}" * bool(self.seed)
        return f"{self.problem}/{name}" if self.problem else name

    @property
    def trained_as(self) -> "Row":
        return dataclasses.replace(self, flagfile=_MODEL_OF.get(self.flagfile, self.flagfile))

    def scores_in(self, output_dir: Path) -> Path:
        return output_dir / "rows" / self.name

    def model_in(self, output_dir: Path) -> Path:
        return output_dir / "models" / self.trained_as.name

    def settings(self, schedule: str, given: Mapping[str, Any]) -> Settings:
        """The row's flagfile, then the schedule's, then the user's flags, then the problem's."""
        names, method = [self.flagfile], "dnls" if self.problem else "cvae"
        is_main = self.problem == PAPERS_PROBLEM or self.flagfile in LONG_ROWS
        if schedule == "long" and is_main and not self.is_brief:
            names += [f"long/{method}"]
        elif schedule != "paper":
            names += [f"short/{method}"] + ["short/tl_net"] * self.flagfile.startswith("tl_net")
        names += ["short/trial"] * is_trial(given)
        values = {**flagfiles.read_presets(*names), **given, "seed": self.seed}
        if self.problem:
            values |= flagfiles.read_presets(f"problems/{self.problem}")
        return table.new_settings(values, optional=values)


def row_named(name: str, method: str) -> Row | None:
    """The inverse of `Row.name`, for any seed. None if the method's table has no such row."""
    problem, flagfile, brief, seed = _NAME.findall(name)[0]
    is_known = Row(flagfile, problem) in rows_of(method)
    return Row(flagfile, problem, int(seed or 0), bool(brief)) if is_known else None


def is_trial(given: Mapping[str, Any]) -> bool:
    return given.get("steps", TRIAL_STEPS) < TRIAL_STEPS


def rows_of(method: str, has_twins: bool = True) -> list[Row]:
    """Without `has_twins`, for a table in which every row trains for the same number of steps."""
    if method == "dnls":
        return [Row(name, problem) for problem in PROBLEMS for name in TABLE_1]
    twins = [Row("cvae_123", seed=seed, is_brief=True) for seed in (0, 1) if has_twins]
    return [*map(Row, TABLE_I), *(Row(name, seed=1) for name in SEEDED_ROWS), *twins]
