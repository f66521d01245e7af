"""Cohorts in the Python calls: the cases and names of the commands, with nothing written."""

import dataclasses
import os
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any, TypeVar

from tf_cardio.core import storage
from tf_cardio.core.runtime import overlapped
from tf_cardio.io.subject import Subject, identify
from tf_cardio.pipelines.cohort import case_names

SourceList = list[Any] | tuple[Any, ...] | Iterator[Any]
Result = TypeVar("Result", bound=Any)


def results(
    run: Callable[[Any], Result], source: Any, find: Callable[[Sequence[Path]], list[Subject]]
) -> Result | list[Result]:
    """Runs each subject that `find` sees under a path, and anything else as it is.

    Returns:
        A list if `source` is a list, or holds several subjects. Results of paths get their
        `name` and `source`.
    """
    is_list = isinstance(source, list | tuple | Iterator)
    items = [
        item
        for given in (source if is_list else [source])
        for item in (
            find([storage.local(given)]) if isinstance(given, str | os.PathLike) else [given]
        )
    ]
    subjects = [item for item in items if isinstance(item, Subject)]
    _, names = case_names.assign(subjects, Path(os.devnull), {})

    def named(item: Any) -> Result:
        if not isinstance(item, Subject):
            return run(item)
        return dataclasses.replace(
            run(item), name=names[str(item.source)], source=str(identify(item.path))
        )

    return overlapped(named, items) if is_list or len(items) != 1 else named(items[0])
