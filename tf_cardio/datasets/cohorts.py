"""From the data settings to cases, split by subject."""

import dataclasses
import functools
from collections.abc import Mapping, Sequence
from pathlib import Path

from tf_cardio.core.errors import CardioError
from tf_cardio.core.progress import say
from tf_cardio.core.settings import DATASETS, Settings, ShapeSettings, TrainingSettings, flag_text
from tf_cardio.datasets import acdc, folders, four_chamber, mesa, mnms, splits, whole_hearts
from tf_cardio.datasets.case import Case
from tf_cardio.phantom import scans

Cohort = dict[str, list[Case]]

# Raise it when the generator changes what a seed gives, so that caches are not reused.
PHANTOM_VERSION = 1
# Beyond every subject of --dataset=phantom, so that none of them is trained on as an extra.
_FIRST_EXTRA_SEED = 10**6


def load_cohort(settings: Settings) -> Cohort:
    """The cases of each split. No file of voxels is read yet."""
    require_suitable(settings)
    cases = find_cases(settings)
    cohort = by_split(settings, cases)
    if not isinstance(settings, TrainingSettings):
        return cohort
    for entry in settings.extra_data:
        _add_dataset(cohort, entry, settings)
    if isinstance(settings, ShapeSettings) and settings.extra_labels_dir:
        extra = acdc.find_cases(_folder("extra_labels_dir", settings.extra_labels_dir))
        # The official download holds the same subjects, as its test set.
        present = {case.subject for case in cases}
        cohort["train"] += [c for c in _usable(extra, settings) if c.subject not in present]
    if settings.extra_phantoms:
        seeds = range(_FIRST_EXTRA_SEED, _FIRST_EXTRA_SEED + settings.extra_phantoms)
        phantoms = _phantom_cases(settings, seeds)
        # A user's frames may have other names than ED and ES.
        cohort["train"] += [c for c in phantoms if c.frame in settings.frames] or phantoms
    return cohort


def require_suitable(settings: Settings) -> None:
    if settings.takes_views != (settings.dataset == "four_chamber"):
        remedy = "four_chamber" if settings.takes_views else "acdc, or other stacks"
        raise CardioError(
            f"--model={settings.model} can't use --dataset={settings.dataset}; give {remedy}."
        )


def by_split(settings: Settings, cases: list[Case]) -> Cohort:
    split = _split(settings, cases)
    return {name: [c for c in cases if split.get(c.subject) == name] for name in splits.SPLITS}


def _add_dataset(cohort: Cohort, entry: str, settings: Settings) -> None:
    """Adds the training and validation subjects of `kind:folder`. Each set is tested by itself."""
    kind, _, folder = entry.partition(":")
    kinds = sorted({*DATASETS, "mesa", "whole_hearts"} - {"phantom", "four_chamber"})
    if kind not in kinds:
        raise CardioError(f"--extra_data has '{entry}'; start it with one of {':, '.join(kinds)}:.")
    data_dir, is_drawn = _folder("extra_data", folder), kind == "whole_hearts"
    if kind == "mesa":
        cohort["train"] += _usable(mesa.find_cases(data_dir), settings)
        return
    settings = dataclasses.replace(
        settings, dataset="folder" if is_drawn else kind, data_dir=folder
    )
    if is_drawn and not settings.needs_images:
        cases, is_drawn = whole_hearts.find_shapes(data_dir), False
    else:
        cases = whole_hearts.find_cases(data_dir) if is_drawn else find_cases(settings)
    if twice := {c.subject for c in cases} & {c.subject for part in cohort.values() for c in part}:
        raise CardioError(f"{min(twice)} is in two of the datasets; rename or remove one.")
    added = by_split(settings, cases)
    cohort["train"] += added["train"]
    # Only real scans may choose a checkpoint.
    cohort["validation"] += [] if is_drawn else added["validation"]


def subjects_of(cohort: Mapping[str, Sequence[Case]]) -> dict[str, list[str]]:
    return {name: sorted({case.subject for case in cases}) for name, cases in cohort.items()}


def find_cases(settings: Settings) -> list[Case]:
    if settings.dataset == "phantom":
        return _usable(_phantom_cases(settings, range(settings.phantom_subjects)), settings)
    own = functools.partial(folders.find_own_cases, label_values=settings.label_values)
    public = {"acdc": acdc.find_cases, "mnms": mnms.find_cases, "ukdhp": folders.find_ukdhp_cases}
    public["four_chamber"] = four_chamber.find_cases
    find = public.get(settings.dataset, own)
    return _usable(find(_folder("data_dir", settings.data_dir)), settings)


def _folder(flag: str, value: str) -> Path:
    if not value:
        raise CardioError(f"Give the data's folder with --{flag}, or try --dataset=phantom.")
    if not Path(value).is_dir():
        raise CardioError(f"--{flag}={value} is not a folder; check the path.")
    return Path(value)


def _usable(cases: list[Case], settings: Settings) -> list[Case]:
    chosen = [case for case in cases if not settings.frames or case.frame in settings.frames]
    if not chosen:
        found = ",".join(sorted({case.frame for case in cases})[:5])
        wanted = flag_text("frames", settings.frames)
        raise CardioError(f"No frame matches {wanted}; use --frames={found}.")
    if settings.needs_images and (bare := [c for c in chosen if c.read_scan is None]):
        raise CardioError(
            f"{bare[0].subject} has no image for frame {bare[0].frame}, and DNLS needs one; "
            "add it, or train a CVAE on these labels."
        )
    return chosen


def _split(settings: Settings, cases: list[Case]) -> dict[str, str]:
    groups = {case.subject: case.group for case in cases}
    if settings.dataset == "phantom":
        return splits.seeded_split(groups)
    data_dir = Path(settings.data_dir).resolve()
    places = [data_dir, data_dir.parent] if data_dir.name == "training" else [data_dir]
    for path in (place / "split.csv" for place in places):
        if path.is_file():
            split = splits.read_split(path)
            if absent := sorted(set(split) - set(groups)):
                raise CardioError(f"{path} lists {absent[0]}, who has no data; add or remove them.")
            if unlisted := set(groups) - set(split):
                say(f"{len(unlisted)} subjects are not in {path} and are left out.")
            return split
    if settings.dataset == "mnms":
        return mnms.official_split(data_dir)
    held_out = acdc.official_test_subjects(data_dir) if settings.dataset == "acdc" else set()
    return splits.seeded_split(groups, held_out)


def _phantom_cases(settings: Settings, seeds: range) -> list[Case]:
    groups = settings.phantom_groups or scans.GROUPS
    if not set(groups) <= set(scans.GROUPS):
        raise CardioError(f"--phantom_groups takes one or more of {','.join(scans.GROUPS)}.")
    cases = []
    for seed in seeds:
        group = groups[seed % len(groups)]
        heart = scans.generate_heart(seed, group)
        cases += [
            Case(
                f"{group}_{seed:04d}",
                frame,
                group,
                repr((PHANTOM_VERSION, heart, frame)),
                functools.partial(scans.label_volume, heart, contraction),
                functools.partial(scans.short_axis_scan, heart, contraction),
                is_drawn=seed >= _FIRST_EXTRA_SEED,
            )
            for frame, contraction in (("ED", 0.0), ("ES", 1.0))
        ]
    return cases
