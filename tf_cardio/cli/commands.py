"""Each command's flags, and the one call that they lead to. Heavy imports wait for the call."""

import dataclasses
import re
from collections.abc import Callable, Collection
from pathlib import Path
from typing import Any

from tf_cardio.core import storage
from tf_cardio.core.errors import CardioError
from tf_cardio.core.settings import Settings, check_rules, setting
from tf_cardio.experiments import flagfiles, table
from tf_cardio.experiments.flagfiles import Given


@dataclasses.dataclass(frozen=True)
class Options:
    """The flags that say where and what to run, rather than define an experiment."""

    model_dir: str = setting("", "A model's folder, shipped/segmenter or shipped/reconstructor.")
    output_dir: str = setting("", "Where to write.")
    split: str = setting(
        "test",
        "Whom to evaluate; unseen is everyone that the model never saw.",
        choices=("test", "validation", "train", "unseen"),
    )
    schedule: str = setting(
        "long",
        "long gives the main rows 30,000 steps, short none; paper is the published one.",
        choices=("long", "short", "paper"),
    )
    rows: tuple[str, ...] = setting((), "Only these rows, such as cvae_123,tl_net*.")
    high_resolution_dir: str = setting("", "CVAE: also score these --dataset=ukdhp hearts.")
    shard: str = setting("0/1", "INDEX/COUNT: this job's part of the cohort, counted from 0.")
    series: tuple[int, ...] = setting((), "The numbers of the series to use, such as 7,8.")
    dicom_seg: bool = setting(
        False, "Also write DICOM SEG files. Unlike the rest, they carry the patient's identifiers."
    )


@dataclasses.dataclass(frozen=True)
class Command:
    """`usage` begins with the arguments, and each --flag outside brackets in it is required."""

    summary: str
    usage: str
    run: Callable[[Options, Given, list[str]], int | None]
    options: Collection[str]
    settings: Collection[str] = ()

    @property
    def fields(self) -> list[dataclasses.Field]:
        everything = (*dataclasses.fields(Options), *table.FIELDS.values())
        return [field for field in everything if field.name in (*self.options, *self.settings)]

    def settings_in(self, given: Given) -> Given:
        return {name: value for name, value in given.items() if name in self.settings}

    def read_options(self, given: Given, positional: list[str]) -> Options:
        # The shell leaves the ~ of --flag=~/folder as it is.
        for name in [name for name in given if name.endswith("_dir") and given[name]]:
            given[name] = str(storage.place(given[name]).expanduser())
        expected = self.usage.partition("--")[0].split()
        if len(positional) > len(expected) and "..." not in self.usage:
            raise CardioError(f"'{positional[-1]}' is not expected; give {self.usage}")
        if len(positional) < len(expected):
            raise CardioError(f"An argument is missing; give {self.usage}")
        for name in re.findall(r"(?<!\[)--(\w+)", self.usage):
            if not given.get(name):
                raise CardioError(f"--{name} is missing; give {self.usage}")
        options = Options(**{name: given[name] for name in self.options if name in given})
        check_rules(options)
        return options


def _optional(path: str) -> Any:
    """`main` has refused a URL wherever none is supported."""
    return storage.place(path) if path else None


def _demo(options: Options, given: Given, arguments: list[str]) -> None:
    from tf_cardio.pipelines.demo import run_demo

    print(f"Open {run_demo(Path(options.output_dir))}")


def _cohort(options: Options, arguments: list[str]) -> tuple[list[Path], Path, Path | None, Any]:
    shard = re.fullmatch(r"(\d+)/(\d+)", options.shard)
    if not shard or int(shard[1]) >= int(shard[2]):
        raise CardioError(
            f"--shard={options.shard} is not INDEX/COUNT; give 0/8 to 7/8 for 8 jobs."
        )
    folders = Path(options.output_dir), _optional(options.model_dir)
    return list(map(Path, arguments)), *folders, (int(shard[1]), int(shard[2]))


def _segment(options: Options, given: Given, arguments: list[str]) -> int:
    from tf_cardio.pipelines.segment import segment_cohort

    return int(segment_cohort(*_cohort(options, arguments), options.series, options.dicom_seg) > 0)


def _measure(options: Options, given: Given, arguments: list[str]) -> int:
    from tf_cardio.pipelines.measure import measure_cohort

    paths, output_dir, _, shard = _cohort(options, arguments)
    return int(measure_cohort(paths, output_dir, shard, given.get("label_values", ())) > 0)


def _reconstruct(options: Options, given: Given, arguments: list[str]) -> int:
    from tf_cardio.pipelines.reconstruct import reconstruct_cohort

    return int(reconstruct_cohort(*_cohort(options, arguments), given.get("label_values", ())) > 0)


def _train(options: Options, given: Given, arguments: list[str]) -> None:
    settings = flagfiles.with_defaults(given)
    from tf_cardio.experiments.training import train

    train(settings, storage.place(options.model_dir))


def _print_metrics(metrics: dict[str, dict]) -> None:
    from tf_cardio.experiments.text_tables import markdown, number

    rows = [{"metric": m} | {k: number(v) for k, v in row.items()} for m, row in metrics.items()]
    print(markdown(rows))


def _eval(options: Options, given: Given, arguments: list[str]) -> None:
    from tf_cardio.experiments.evaluation import evaluate

    model_dir, output_dir = storage.place(options.model_dir), _optional(options.output_dir)
    summary = evaluate(model_dir, given, options.split, output_dir)
    if summary["step"] is not None:
        print(f"The weights of step {summary['step']:,}, on the {options.split} subjects:\n")
    _print_metrics(summary["metrics"])
    print(f"{summary['empty_masks']}\nSee {output_dir or model_dir / 'eval'}")


def _compare(options: Options, given: Given, arguments: list[str]) -> None:
    from tf_cardio.experiments.evaluation import compare

    comparisons = compare(*map(storage.place, arguments))
    _print_metrics({name: vars(one) for name, one in comparisons.items()})
    print("First minus second, by subject: 95% bootstrap interval, two-sided Wilcoxon p.")


def _reproduce(options: Options, given: Given, arguments: list[str]) -> None:
    if arguments[0] not in ("cvae", "dnls"):
        raise CardioError(f"There is no paper '{arguments[0]}'; give cvae or dnls.")
    from tf_cardio.experiments.reproduce.run import reproduce

    folders = Path(options.output_dir), _optional(options.high_resolution_dir)
    print(reproduce(arguments[0], given, options.schedule, options.rows, *folders))


def _export(options: Options, given: Given, arguments: list[str]) -> None:
    from tf_cardio.experiments.export import export

    names = export(storage.place(options.model_dir), storage.place(options.output_dir))
    print(f"Wrote {options.output_dir} with the signatures {', '.join(names)}.")


_DATA = [name for name in Settings.names() if name != "model"]
_INFERENCE = [name for name in table.FIELDS if re.match("refinement|level_set|confidence", name)]
_SCHEDULE = ["steps", "batch_size", "learning_rate", "validate_every", "precision", "cpu_replicas"]

COMMANDS = {
    "demo": Command(
        "Takes a generated heart through both methods.", "--output_dir=DIR", _demo, ["output_dir"]
    ),
    "segment": Command(
        "Labels and measures short-axis scans: NIfTI, DICOM, or folders of patients.",
        "PATH... --output_dir=DIR [--model_dir=DIR] [--series=N,N] [--dicom_seg]",
        _segment,
        ["output_dir", "model_dir", "shard", "series", "dicom_seg"],
    ),
    "measure": Command(
        "Measures anyone's short-axis label maps, with or without their scans.",
        "PATH... --output_dir=DIR [--label_values=lv=1,wall=2,rv=3]",
        _measure,
        ["output_dir", "shard"],
        ["label_values"],
    ),
    "reconstruct": Command(
        "Builds left ventricles in 3D from label maps, or from the output of segment.",
        "PATH... --output_dir=DIR [--model_dir=DIR] [--label_values=lv=1,wall=2]",
        _reconstruct,
        ["output_dir", "model_dir", "shard"],
        ["label_values"],
    ),
    "train": Command(
        "Trains a model, or carries on training it. A model's defaults are in its file in flags/.",
        "--model_dir=DIR [--flagfile=FILE] [flags]",
        _train,
        ["model_dir"],
        table.FIELDS,
    ),
    "eval": Command(
        "Scores a model. Settings that are not given come from its folder.",
        "--model_dir=DIR [--data_dir=DIR] [flags]",
        _eval,
        ["model_dir", "output_dir", "split"],
        _DATA + _INFERENCE,
    ),
    "compare": Command(
        "Tests the difference between two evaluated models.", "MODEL_DIR MODEL_DIR", _compare, []
    ),
    "reproduce": Command(
        "Trains and scores every row of a paper's table, and tests its claims.",
        "{cvae,dnls} --output_dir=DIR [--data_dir=DIR] [flags]",
        _reproduce,
        ["output_dir", "schedule", "rows", "high_resolution_dir"],
        [*_DATA, "extra_data", "extra_labels_dir", *_SCHEDULE],
    ),
    "export": Command(
        "Writes a model as a SavedModel.",
        "--model_dir=DIR --output_dir=DIR",
        _export,
        ["model_dir", "output_dir"],
    ),
}
