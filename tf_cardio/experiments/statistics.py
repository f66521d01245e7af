"""Summaries and paired comparisons. The unit is the subject: ED and ES are not independent."""

import collections
import dataclasses
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
from scipy import stats

from tf_cardio.core.errors import CardioError

BOOTSTRAP_RESAMPLES = 10_000
_RESAMPLES_AT_ONCE = 500
KEY_COLUMNS = ("subject", "frame", "group")

Rows = Iterable[Mapping[str, Any]]


def per_subject(rows: Rows, metric: str) -> dict[str, float]:
    """Each subject's mean over the rows that have a value."""
    values = collections.defaultdict(list)
    for row in rows:
        if row.get(metric, "") != "" and not np.isnan(value := float(row[metric])):
            values[row["subject"]].append(value)
    return {subject: float(np.mean(found)) for subject, found in values.items()}


def summarise(rows: Rows, metric: str) -> dict[str, Any]:
    """`mean`, `sd`, `sem` and `n` over subjects; None where there are too few."""
    values = np.array(list(per_subject(rows, metric).values()))
    n = len(values)
    sd = float(values.std(ddof=1)) if n > 1 else None
    return {
        "mean": float(values.mean()) if n else None,
        "sd": sd,
        "sem": None if sd is None else sd / n**0.5,
        "n": n,
    }


@dataclasses.dataclass(frozen=True)
class Comparison:
    """The mean paired difference, its 95% bootstrap interval, and a two-sided Wilcoxon p."""

    difference: float
    low: float
    high: float
    p: float
    subjects: int


def compare(a: Mapping[str, float], b: Mapping[str, float]) -> Comparison:
    """a − b over the subjects that both have."""
    differences = np.array([a[subject] - b[subject] for subject in sorted(set(a) & set(b))])
    if len(differences) < 2:
        raise CardioError("Fewer than two subjects are in both; evaluate both on the same data.")
    rng = np.random.default_rng(0)
    size = (_RESAMPLES_AT_ONCE, len(differences))
    means = [rng.choice(differences, size).mean(1) for _ in range(BOOTSTRAP_RESAMPLES // size[0])]
    low, high = map(float, np.percentile(means, (2.5, 97.5)))
    p = float(stats.wilcoxon(differences).pvalue) if differences.any() else 1.0
    return Comparison(float(differences.mean()), low, high, p, len(differences))
