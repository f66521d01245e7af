"""Our tables beside the published ones, as CSV, Markdown and LaTeX."""

from pathlib import Path
from typing import Any

import numpy as np

from tf_cardio.core import files, own_files
from tf_cardio.experiments import statistics, text_tables
from tf_cardio.experiments.reproduce.results import HIGH_RESOLUTION, Results
from tf_cardio.experiments.reproduce.rows import PAPERS_PROBLEM, TABLE_1, TABLE_I
from tf_cardio.experiments.reproduce.verdicts import RULE, verdicts

# Heading: the metric, a factor, and decimals. The first three face the paper's columns.
_COLUMNS = {
    "cvae": {
        "Dice [%]": ("dice", 100, 2),
        "Hausdorff [mm]": ("hausdorff_mm", 1, 2),
        "Abs. mass diff. [%]": ("absolute_mass_difference_percent", 1, 2),
        "Mass diff. [%]": ("mass_difference_percent", 1, 2),
    },
    "dnls": {
        "Dice, cavities": ("dice_cavities", 1, 3),
        "Dice, myocardium": ("dice_myocardium", 1, 3),
        "Time [s]": ("seconds", 1, 2),
        "Hausdorff, cavities [mm]": ("hausdorff_cavities_mm", 1, 1),
        "Hausdorff, myocardium [mm]": ("hausdorff_myocardium_mm", 1, 1),
        "Open slices [%]": ("open_slices_percent", 1, 1),
    },
}
_SPREAD = {"cvae": ("sem", "standard error"), "dnls": ("sd", "standard deviation")}
_LATENT_COLUMNS = {
    "Uncertain [ml]": "uncertain_ml",
    "Share of errors marked uncertain": "errors_marked_uncertain",
    "Brier [ml]": "brier_ml",
    "Blur: Brier [ml]": "blur_brier_ml",
    "Precision": "error_precision",
    "Blur: precision": "blur_error_precision",
}


def write_tables(results: Results) -> str:
    """Writes every table, and returns the main one and the verdicts as Markdown."""
    with own_files.writing(results.output_dir) as draft:
        folder = draft.path
        _write_scores(results, folder / "table", has_paper=True)
        if (real := Results(results.method, results.output_dir, HIGH_RESOLUTION)).runs:
            _write_scores(real, folder / HIGH_RESOLUTION, has_paper=False)
        if latent := latent_table(results):
            text_tables.write_table(folder / "latent", latent, caption(results))
        text_tables.write_table(folder / "claims", verdicts(results), RULE)
        return "\n".join((folder / f"{name}.md").read_text("utf-8") for name in ("table", "claims"))


def _write_scores(results: Results, stem: Path, has_paper: bool) -> None:
    shown, numbers = score_table(results, has_paper)
    files.write_csv(stem.with_suffix(".csv"), numbers)
    text_tables.write_table(stem, shown, caption(results))


def score_table(results: Results, has_paper: bool = True) -> tuple[list[dict], list[dict]]:
    """The rows as text, and as numbers. With `has_paper`, beside the published ones."""
    shown, numbers = [], []
    columns, (spread, _) = _COLUMNS[results.method], _SPREAD[results.method]
    for entry in results.entries:
        row = entry.row
        title, *published = (TABLE_I | TABLE_1)[row.flagfile]
        keys: dict[str, Any] = {"Problem": row.problem} if row.problem else {}
        keys |= {"Model": title, "Steps": entry.steps, "Seeds": len(entry.seeds)}
        text = {key: f"{v:,}" if isinstance(v, int) else v for key, v in keys.items()}
        values = {key.lower(): value for key, value in keys.items()}
        for index, (heading, (metric, factor, digits)) in enumerate(columns.items()):
            summary = statistics.summarise(entry.lines, metric)
            parts = (summary[part] for part in ("mean", spread))
            text[heading] = " ± ".join(f"{factor * p:.{digits}f}" for p in parts if p is not None)
            values |= {metric: summary["mean"], f"{metric}_{spread}": summary[spread]}
            if index < 3 and has_paper:
                # The paper's only problem is both ventricles.
                paper = published[index] if published and row.problem != "lv" else ""
                text[f"Paper: {heading}"] = values[f"paper_{metric}"] = paper
        shown.append(text)
        numbers.append(values)
    return shown, numbers


def latent_table(results: Results) -> list[dict[str, str]]:
    """For the rows that have a z. Columns that no row has are left out."""
    table = []
    for entry in results.entries:
        summaries = [run.summary for run in entry.seeds]
        if "kl_nats" not in summaries[0]:
            continue
        cells = {
            "α": summaries[0]["settings"]["alpha"],
            "KL [nats]": np.mean([summary["kl_nats"] for summary in summaries]),
            "Active units": np.mean([summary["active_units"] for summary in summaries]),
        }
        for heading, metric in _LATENT_COLUMNS.items():
            cells[heading] = statistics.summarise(entry.lines, metric)["mean"]
        keys = {"Model": TABLE_I[entry.row.flagfile][0], "Steps": f"{entry.steps:,}"}
        table.append(keys | {key: text_tables.number(value) for key, value in cells.items()})
    return [{key: row[key] for key in row if any(r[key] for r in table)} for row in table]


def caption(results: Results) -> str:
    """Names the data, batch and hardware, once for each combination among the rows."""
    sentences = [f"Mean ± {_SPREAD[results.method][1]} over subjects."]
    for entry in results.entries:
        summary, s = entry.seeds[0].summary, entry.seeds[0].summary["settings"]
        data = "generated phantoms" if s["dataset"] == "phantom" else s["dataset"]
        sentences.append(
            f"Scored on {summary['subjects']} unseen subjects of {data}, frames "
            f"{' and '.join(s['frames']) or 'all'}, on {summary['hardware']}."
        )
        if entry.steps:
            batch = f"{s['batch_size']} subjects"
            if results.method == "dnls":
                slices = s["slices_per_subject"] or "all"
                batch += f" ({slices} of their slices, {s['crop_size']} pixels across)"
            subjects = summary["training_subjects"]
            sentences.append(f"Trained on {subjects} subjects, in batches of {batch}.")
        if entry.row.problem == PAPERS_PROBLEM:
            sentences.append(f"In {PAPERS_PROBLEM}, the true RV wall is derived, not an expert's.")
    return " ".join([*dict.fromkeys(sentences), "This is not the paper's data."])
