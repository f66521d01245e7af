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

    model_dir: str = setting("", "A model's folder, or a name such as shipped/segmenter.")
    long_axis_dir: str = setting("", "A long-axis model's folder; by default shipped/long_axis.")
    predictions_dir: str = setting("", "Another method's answers to `cases`, as CASE.nii.gz.")
    output_dir: str = setting("", "Where to write.")
    split: str = setting(
        "test",
        "Whom to evaluate; unseen is everyone that the model never saw.",
        choices=("test", "validation", "train", "unseen"),
    )
    schedule: str = setting(
        "long",
        "long trains the main rows for long, and the rest as short; paper is as published.",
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
    """`usage` begins with the arguments. A --flag outside brackets is required, or one of a|b."""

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
        for choice in re.findall(r"(?<!\S)--\S+", self.usage):
            names = re.findall(r"--(\w+)", choice)
            if not (found := [name for name in names if given.get(name)]):
                raise CardioError(f"--{names[0]} is missing; give {self.usage}")
            if len(found) > 1:
                raise CardioError(f"--{found[0]} and --{found[1]} don't go together; give one.")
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

    choices = options.series, options.dicom_seg, _optional(options.long_axis_dir)
    return int(segment_cohort(*_cohort(options, arguments), *choices) > 0)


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
    from tf_cardio.experiments import evaluation

    output_dir = _optional(options.output_dir)
    unused = _INFERENCE if options.predictions_dir else _PROBLEM
    if names := [name for name in unused if name in given]:
        source = "--predictions_dir" if options.predictions_dir else "--model_dir"
        raise CardioError(f"--{names[0]} doesn't go with {source}; drop it.")
    if options.predictions_dir:
        from tf_cardio.experiments.predictions import evaluate

        settings = _problem_settings(given)
        summary = evaluate(settings, Path(options.predictions_dir), options.split, output_dir)
    else:
        model_dir = storage.place(options.model_dir)
        summary = evaluation.evaluate(model_dir, given, options.split, output_dir)
        output_dir = output_dir or evaluation.default_output(model_dir)
    if summary["step"] is not None:
        print(f"The weights of step {summary['step']:,}, on the {options.split} subjects:\n")
    _print_metrics(summary["metrics"])
    print(summary["empty_masks"])
    print(f"See {output_dir}" if output_dir else "Give --output_dir to keep each case's scores.")


def _problem_settings(given: Given) -> Settings:
    if "model" not in given:
        raise CardioError("--model is missing; give cvae or dnls, for that paper's problem.")
    return flagfiles.with_defaults(given)


def _cases(options: Options, given: Given, arguments: list[str]) -> None:
    settings = _problem_settings(given)
    from tf_cardio.experiments.predictions import write_cases

    sizes = write_cases(settings, Path(options.output_dir))
    print(f"Wrote {', '.join(f'{n} {s}' for s, n in sizes.items())} cases to {options.output_dir}")


def _pack(options: Options, given: Given, arguments: list[str]) -> None:
    from tf_cardio.experiments.packing import pack

    pack(storage.place(options.model_dir), Path(options.output_dir))
    print(f"Wrote {options.output_dir}")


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
_PROBLEM = [name for name in table.PROBLEM_SETTINGS if name not in _DATA]
_SCHEDULE = ["steps", "batch_size", "learning_rate", "validate_every", "precision", "cpu_replicas"]

COMMANDS = {
    "demo": Command(
        "Takes a generated heart through both methods.", "--output_dir=DIR", _demo, ["output_dir"]
    ),
    "segment": Command(
        "Labels and measures stacks and long-axis views: NIfTI, DICOM, or folders of patients.",
        "PATH... --output_dir=DIR [--model_dir=DIR] [--series=N,N] [--dicom_seg]",
        _segment,
        ["output_dir", "model_dir", "long_axis_dir", "shard", "series", "dicom_seg"],
    ),
    "measure": Command(
        "Measures anyone's label maps, with or without their scans.",
        "PATH... --output_dir=DIR [--label_values=lv=1,wall=2,rv=3]",
        _measure,
        ["output_dir", "shard"],
        ["label_values"],
    ),
    "reconstruct": Command(
        "Builds both ventricles in 3D from label maps, or from the output of segment.",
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
        "Scores a model, with the settings in its folder, or another method's predictions.",
        "--model_dir=DIR|--predictions_dir=DIR [--data_dir=DIR] [flags]",
        _eval,
        ["model_dir", "predictions_dir", "output_dir", "split"],
        _DATA + _INFERENCE + _PROBLEM,
    ),
    "cases": Command(
        "Writes what a paper's model sees and is scored on, for another method to answer.",
        "--model=NAME --output_dir=DIR [--data_dir=DIR] [flags]",
        _cases,
        ["output_dir"],
        [*_DATA, *_PROBLEM, "extra_data"],
    ),
    "compare": Command(
        "Tests the difference between two evaluations, or evaluated models.",
        "DIR DIR",
        _compare,
        [],
    ),
    "reproduce": Command(
        "Trains and scores every row of a paper's table, and tests its claims.",
        "{cvae,dnls} --output_dir=DIR [--data_dir=DIR] [flags]",
        _reproduce,
        ["output_dir", "schedule", "rows", "high_resolution_dir"],
        [*_DATA, "extra_data", "extra_labels_dir", *_SCHEDULE],
    ),
    "pack": Command(
        "Copies a trained model for others: its best weights and record, without your paths.",
        "--model_dir=DIR --output_dir=DIR",
        _pack,
        ["model_dir", "output_dir"],
    ),
    "export": Command(
        "Writes a model as a SavedModel.",
        "--model_dir=DIR --output_dir=DIR",
        _export,
        ["model_dir", "output_dir"],
    ),
}
