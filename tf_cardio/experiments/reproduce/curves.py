"""Validation against steps, to show which rows have levelled off."""

import collections

from matplotlib.figure import Figure

from tf_cardio.core import own_files
from tf_cardio.experiments.reproduce.results import Results
from tf_cardio.report import figures
from tf_cardio.training import model_folder

CURVES = "curves.png"
# Of Dice below a panel's best. Early validations would otherwise flatten the ends of the curves.
_SHOWN_RANGE = 0.2


def curves_figure(results: Results) -> Figure | None:
    """A panel for each problem and budget. None if no row has a history."""
    groups: dict[tuple[int, str], dict] = collections.defaultdict(dict)
    for row, run in results.runs.items():
        if row == row.trained_as and (history := model_folder.read_history(run.folder)):
            steps = run.summary["settings"]["steps"]
            groups[-steps, row.problem][row.name.rpartition("/")[2]] = history
    if not groups:
        return None
    figure = Figure((8, 3.4 * len(groups)), layout="constrained")
    for index, ((steps, problem), histories) in enumerate(sorted(groups.items()), 1):
        panel = figure.add_subplot(len(groups), 1, index)
        dice = {name: [line["validation_dice"] for line in h] for name, h in histories.items()}
        best = max(map(max, dice.values()))
        floor = max(min(map(min, dice.values())) - 0.01, best - _SHOWN_RANGE)
        for count, (name, history) in enumerate(histories.items()):
            label = name + f" (below, at {max(dice[name]):.2f})" * (max(dice[name]) < floor)
            style = (".-", ".--", ".:")[count // 10 % 3]
            panel.plot([line["step"] for line in history], dice[name], style, label=label)
        panel.set(xlabel="Training step", ylabel="Dice on validation subjects")
        panel.set(xlim=(0, None), ylim=(floor, best + 0.01))
        panel.set_title(f"{problem}, {-steps:,} steps".lstrip(", "), fontsize=10)
        panel.grid(alpha=0.3)
        panel.legend(loc="upper left", bbox_to_anchor=(1, 1), fontsize=7, labelspacing=0.2)
    return figure


def draw_curves(results: Results) -> None:
    if figure := curves_figure(results):
        with own_files.writing(results.output_dir) as draft:
            figures.save(figure, draft.path / CURVES)
