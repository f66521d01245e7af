"""Rebuilds docs/results.md, and its tables and curves, from the per-case figures in this folder.

    python docs/results/rebuild.py [OUTPUT_DIR ...]

Each OUTPUT_DIR is one of `tf-cardio reproduce`, whose finished rows are first copied here.
It needs neither TensorFlow nor any data.
"""

import argparse
import shutil
import sys
from pathlib import Path

import jinja2

from tf_cardio.core import files
from tf_cardio.core.errors import CardioError
from tf_cardio.experiments import evaluation, text_tables
from tf_cardio.experiments.reproduce import curves, tables, verdicts
from tf_cardio.experiments.reproduce.results import HIGH_RESOLUTION, Results, Run
from tf_cardio.experiments.reproduce.rows import PAPERS_PROBLEM, TABLE_I, Row, rows_of
from tf_cardio.report import figures
from tf_cardio.training.model_folder import HISTORY

HERE = Path(__file__).parent
METHODS = ("cvae", "dnls")
PROVISIONAL = "provisional"
HEADLINES = (
    "The CVAE beats TL-net",
    "Three views beat one",
    "Uncertainty lies where the errors are",
    "Ours: the confidence map beats a blur",
    "Ours: z adds accuracy",
    "Ours: the CVAE beats interpolation",
    *(
        f"{claim} ({problem})"
        for claim in (
            "DNLS beats both baselines",
            "DNLS keeps the cavities inside the wall",
            "Ours: the level set adds accuracy",
        )
        for problem in (PAPERS_PROBLEM, "lv")
    ),
)


def add(output_dir: Path, root: Path) -> None:
    """Copies scores, histories and pictures of phantoms. Those of real scans may not be shared."""
    if not (found := [r for method in METHODS if (r := Results(method, output_dir)).runs]):
        raise CardioError(f"{output_dir} has no finished row; give an --output_dir of reproduce.")
    for results in found:
        target = root / results.method
        require_one_split(Results(results.method, target).runs | results.runs)
        for row, run in results.runs.items():
            for name in (evaluation.METRICS, evaluation.SUMMARY, HISTORY):
                for path in run.folder.rglob(name):
                    copy = row.scores_in(target) / path.relative_to(run.folder)
                    copy.parent.mkdir(parents=True, exist_ok=True)
                    shutil.copyfile(path, copy)
        for picture in output_dir.glob("*_phantom.png"):
            shutil.copyfile(picture, target / picture.name)


def require_one_split(runs: dict[Row, Run]) -> None:
    """The rows of a problem are tested on the same cases, and train on as many subjects."""
    first: dict[tuple[str, str], tuple[Row, object]] = {}
    for row, run in runs.items():
        facts: dict = {"test cases": {(line["subject"], line["frame"]) for line in run.lines}}
        if (run.folder / HISTORY).is_file():
            facts["training subjects"] = run.summary["training_subjects"]
        for name, value in facts.items():
            other, expected = first.setdefault((row.problem, name), (row, value))
            if value != expected:
                raise CardioError(f"{row.name} and {other.name} differ in {name}; keep only one.")


def section(results: Results, root: Path) -> dict:
    """What the page says about one folder of rows."""
    require_one_split(results.runs)
    real = Results(results.method, results.output_dir, HIGH_RESOLUTION)
    pictures = sorted(results.output_dir.glob("*_phantom.png"))
    has_curves = any((run.folder / HISTORY).is_file() for run in results.runs.values())
    pictures += [results.output_dir / curves.CURVES] * has_curves
    scores = tables.score_table(results)[0]
    seeds = [
        line | {"dice": [100 * mean for mean in entry.seed_means("dice")]}
        for line, entry in zip(scores, results.entries, strict=True)
    ]
    return {
        "scores": scores,
        "caption": tables.caption(results),
        "claims": verdicts.verdicts(results),
        "latent": tables.latent_table(results),
        "real": tables.score_table(real, has_paper=False)[0],
        "pictures": {path.stem: path.relative_to(root.parent).as_posix() for path in pictures},
        "seeds": seeds,
        "finished": len(results.runs),
        "missing": [row.name for row in rows_of(results.method) if row not in results.runs],
    }


def page(root: Path) -> str:
    new, old = (
        {method: section(Results(method, folder / method), root) for method in METHODS}
        for folder in (root, root / PROVISIONAL)
    )
    judged = {line["Claim"]: line for part in new.values() for line in part["claims"]}
    # A provisional verdict stands only until the new rows give one.
    for part in old.values():
        part["claims"] = [
            line
            for line in part["claims"]
            if line["Verdict"] != verdicts.NOT_RUN == judged[line["Claim"]]["Verdict"]
        ]
    standing = {line["Claim"]: line["Verdict"] for part in old.values() for line in part["claims"]}
    summary = [{key: judged[c][key] for key in ("Claim", "Verdict", "Steps")} for c in HEADLINES]
    for line in summary if standing.keys() & HEADLINES else ():
        line["Provisional, from 0.1.0"] = standing.get(line["Claim"], "")
    templates = jinja2.Environment(
        loader=jinja2.FileSystemLoader(HERE),
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    templates.filters["table"] = lambda table: text_tables.markdown(table).rstrip()
    return templates.get_template("page.md.jinja").render(
        new=new,
        old=old,
        summary=summary,
        rule=verdicts.RULE,
        not_run=verdicts.NOT_RUN,
        papers_dice=TABLE_I["cvae_123"][1].split()[0],
    )


def rebuild(root: Path) -> None:
    text = page(root)
    for folder in (place / method for place in (root, root / PROVISIONAL) for method in METHODS):
        if (results := Results(folder.name, folder)).runs:
            shown, numbers = tables.score_table(results)
            latex = text_tables.latex(shown, tables.caption(results))
            files.write_csv(folder / "table.csv", numbers)
            files.write_text(folder / "table.tex", latex)
        if figure := curves.curves_figure(results):
            figures.save(figure, folder / curves.CURVES)
    files.write_text(root.with_suffix(".md"), text)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(usage=__doc__)
    parser.add_argument("output_dirs", nargs="*", type=Path)
    try:
        for output_dir in parser.parse_args().output_dirs:
            add(output_dir, HERE)
        rebuild(HERE)
    except CardioError as error:
        sys.exit(str(error))
