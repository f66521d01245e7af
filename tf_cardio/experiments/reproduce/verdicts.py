"""The one rule by which every claim is judged."""

from collections.abc import Mapping, Sequence

import numpy as np

from tf_cardio.experiments import statistics
from tf_cardio.experiments.reproduce.claims import CLAIMS, Exceeds
from tf_cardio.experiments.reproduce.results import Entry, Results
from tf_cardio.experiments.reproduce.rows import TABLE_1, TABLE_I, Row

NOT_RUN = "not run yet"
RULE = (
    "A claim is one or more comparisons between rows that trained for the same number of steps. "
    "Each gives a mean difference, paired by subject, with a 95% bootstrap interval. It is clear "
    "if the interval leaves out zero and the difference is larger than the spread between seeds. "
    "A claim is held if every comparison is clearly for it, contradicted if any is clearly "
    "against it, and otherwise inconclusive. The spread is the range of a row's mean over its "
    "seeds, for the row where that is larger. A row with one seed borrows the largest spread "
    "among the rows with its steps. Where there is none, the evidence says one seed, and the "
    "interval alone decides. The two-sided Wilcoxon p plays no part, and nothing is corrected "
    "for multiple tests."
)


def verdicts(results: Results) -> list[dict[str, str]]:
    claims = CLAIMS[results.method]
    return [{"Claim": claim, **_judge(results, tests)} for claim, tests in claims.items()]


def _judge(results: Results, tests: Sequence[Exceeds]) -> dict[str, str]:
    budgets = {row: results.budgets_of(row) for t in tests for row in (t.row, t.other) if row}
    if missing := [_title(row) for row, found in budgets.items() if not found]:
        return _not_run(f"needs {'; '.join(missing)}")
    common = set.intersection(*(set(found) for found in budgets.values() if 0 not in found))
    if not common:
        return _not_run("needs rows with the same steps")
    entries = {row: found.get(0) or found[max(common)] for row, found in budgets.items()}
    signs, evidence = set(), []
    for test in tests:
        a, b = _sides(test, entries)
        if len(a.keys() & b.keys()) < 2:
            return _not_run(f"needs {test.metric} for two subjects or more")
        c, spread = statistics.compare(a, b), _spread(results, test, entries)
        is_clear = (c.low > 0 or c.high < 0) and abs(c.difference) > (spread or 0)
        signs.add(np.sign(c.difference) * is_clear)
        seeds = "one seed" if spread is None else f"seeds {spread:.2g}"
        interval = f"{c.difference:+.3g} [{c.low:+.3g}, {c.high:+.3g}]"
        evidence.append(f"{_describe(test)}: {interval}, {seeds}, p = {c.p:.1g}")
    verdict = "contradicted" if -1 in signs else "held" if signs == {1} else "inconclusive"
    return {"Verdict": verdict, "Steps": f"{max(common):,}", "Evidence": "; ".join(evidence)}


def _not_run(reason: str) -> dict[str, str]:
    return {"Verdict": NOT_RUN, "Steps": "", "Evidence": reason}


def _sides(test: Exceeds, entries: Mapping[Row, Entry]) -> list[dict[str, float]]:
    sides = (test.row, test.metric), (test.other, test.other_metric or test.metric)
    a, b = (entries[row].per_subject(metric) if row else None for row, metric in sides)
    zeros = dict.fromkeys(a or b or (), 0.0)
    return [zeros if side is None else side for side in (a, b)]


def _spread(results: Results, test: Exceeds, entries: Mapping[Row, Entry]) -> float | None:
    """None if no row with these steps has a second seed."""

    def ranges(*among: Entry) -> list[float]:
        found = []
        for entry in among:
            means, others = entry.seed_means(test.metric), entry.seed_means(test.other_metric)
            if len(means) > 1:
                found.append(float(np.ptp(np.subtract(means, others or 0))))
        return found

    spreads = []
    for entry in (entries[row] for row in (test.row, test.other) if row):
        kind = entry.row.problem, entry.steps
        peers = (peer for peer in results.entries if (peer.row.problem, peer.steps) == kind)
        spreads += ranges(entry) or ranges(*peers)
    return max(spreads, default=None)


def _title(row: Row | None) -> str:
    return (TABLE_I | TABLE_1)[row.flagfile][0] if row else "0"


def _describe(test: Exceeds) -> str:
    if test.other_metric:
        return f"{test.metric} − {test.other_metric} of {_title(test.row)}"
    return f"{test.metric} of {_title(test.row)} − {_title(test.other)}"
