"""Descriptive statistics, reliability and hypothesis tests for one question's answers.

The argument `values` is a table with a row for each answer and measure. Its columns are
`participant`, `set`, `clip`, `condition`, `measure` and `value`.
"""

from collections.abc import Iterator, Sequence
from itertools import combinations
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse, stats

from hs_envs.common.ragged import compute_group_means
from hs_observers.benchmark.metrics import ROUNDING_TOLERANCE, has_variance

SPLIT_COUNT = 200
TEST_COLUMNS = ("measure", "test", "of", "statistic", "df", "p")
_MAX_LEVELS = 12  # for pairwise tests, which then number 66

type TestRow = tuple[str, str, str, float, str, float]
"""A test's values for `TEST_COLUMNS`."""


def summarize_by_clip(values: pd.DataFrame) -> pd.DataFrame:
    """Return the `mean` and the number of `raters` for each `measure`, `condition` and `clip`."""
    groups = values.groupby(["measure", "condition", "clip"])["value"]
    return groups.agg(mean="mean", raters="size").reset_index()


def pivot_clip_means(clips: pd.DataFrame, magnitude: float) -> pd.DataFrame:
    """Return the means of `summarize_by_clip` with a row per clip and a column per measure.

    Args:
        clips: The result of `summarize_by_clip`.
        magnitude: The largest absolute value that was averaged.
    """
    means = clips.pivot(index="clip", columns="measure", values="mean")
    # A mean that cancels to 0 keeps its operands' rounding error, which would count as variance.
    means = means.mask(means.abs() < ROUNDING_TOLERANCE * magnitude, 0)
    return means.set_axis(means.columns.astype(str), axis=1)


def summarize_by_condition(values: pd.DataFrame, clips: pd.DataFrame) -> pd.DataFrame:
    """Return a row for each measure and condition, given the result of `summarize_by_clip`.

    `mean` and `sd` are over clips, as in Shu et al. (2019). `sem` is over participants, as in
    Shu et al. (2018).
    """
    keys = ["measure", "condition"]
    over_clips = clips.groupby(keys)["mean"].agg(mean="mean", sd="std", clips="size")
    participant_means = values.groupby([*keys, "participant"])["value"].mean()
    over_participants = participant_means.groupby(keys).agg(sem="sem", participants="size")
    return pd.DataFrame(over_clips.join(over_participants).reset_index())


def compute_correlation(first: Any, second: Any, magnitudes: tuple[float, float] = (0, 0)) -> float:
    """Return Pearson's r over the positions at which both arrays are finite.

    Args:
        first: Any shape.
        second: The shape of `first`.
        magnitudes: For each array, the `magnitude` of `has_variance`.

    Returns:
        NaN if there are fewer than three pairs, or either array has no variance.
    """
    x, y = np.ravel(first).astype(float), np.ravel(second).astype(float)
    x, y = x[is_finite := np.isfinite(x + y)], y[is_finite]
    is_defined = len(x) > 2 and all(map(has_variance, (x, y), magnitudes, strict=True))
    return float(np.corrcoef(x, y)[0, 1]) if is_defined else np.nan


def compute_correlations(
    first: Any, second: Any, measures: Any, magnitudes: tuple[float, float] = (0, 0)
) -> tuple[float, float]:
    """Return Pearson's r within measures, and pooled over them.

    Args:
        first: Any shape.
        second: The shape of `first`.
        measures: The shape of `first`. The index of each value's measure.
        magnitudes: As for `compute_correlation`.

    Returns:
        The r after subtracting each measure's mean, and the pooled r of Shu et al. (2019), which
        differences in base rates can inflate.
    """
    x, y = np.ravel(first).astype(float), np.ravel(second).astype(float)
    is_finite = np.isfinite(x + y)
    x, y, groups = x[is_finite], y[is_finite], np.ravel(measures)[is_finite]
    magnitudes = np.abs(x).max(initial=magnitudes[0]), np.abs(y).max(initial=magnitudes[1])
    dx, dy = (v - compute_group_means(groups, v, groups.max(initial=0) + 1)[groups] for v in (x, y))
    return compute_correlation(dx, dy, magnitudes), compute_correlation(x, y, magnitudes)


def compute_split_half(values: pd.DataFrame) -> list[float]:
    """Return the split-half reliability of the clip means, within measures and pooled.

    It is the mean of `compute_correlations` over `SPLIT_COUNT` random splits of the participants,
    stratified by set.
    """
    participant_indices = pd.factorize(values["participant"], sort=True)[0]
    cell_indices = values.groupby(["clip", "measure"]).ngroup().to_numpy()
    measures = np.empty(cell_indices.max() + 1, np.int64)
    measures[cell_indices] = pd.factorize(values["measure"])[0]
    sums, counts = (
        sparse.csr_array((entries, (cell_indices, participant_indices)))
        for entries in (values["value"].to_numpy(float), np.ones(len(values)))
    )
    sets = values.groupby(participant_indices)["set"].first().to_numpy()
    correlations, magnitude, rng = [], values["value"].abs().max(), np.random.default_rng(0)
    for _ in range(SPLIT_COUNT):
        half = np.lexsort((rng.random(len(sets)), sets)).argsort() % 2
        with np.errstate(invalid="ignore"):
            first, second = ((sums @ mask) / (counts @ mask) for mask in (half, 1 - half))
        correlations.append(compute_correlations(first, second, measures, (magnitude, magnitude)))
    return pd.DataFrame(correlations).mean().tolist()


def _run_t_test(
    measure: str, test: str, contrast: str, differences: pd.Series[float], magnitude: float = 1.0
) -> Iterator[TestRow]:
    """Test `differences` against 0, unless they have no variance at this `magnitude`."""
    if has_variance(differences, magnitude):
        result = stats.ttest_1samp(differences.dropna(), 0)
        yield measure, test, contrast, result.statistic, f"{result.df}", result.pvalue


def _run_anova(
    measure: str, factor: str, means: pd.Series[float], groups: Any, magnitude: float = 1.0
) -> Iterator[TestRow]:
    """Run a one-way F test, unless no group has variance at this `magnitude`."""
    samples = [sample for _, sample in means.groupby(groups)]
    if len(samples) > 1 and any(has_variance(sample, magnitude) for sample in samples):
        result = stats.f_oneway(*samples)
        df = f"{len(samples) - 1}, {sum(map(len, samples)) - len(samples)}"
        yield measure, "F over clips", factor, result.statistic, df, result.pvalue


def _list_pairs(levels: Any) -> Iterator[tuple[Any, Any]]:
    return combinations(levels if len(levels) <= _MAX_LEVELS else (), 2)


def compare_conditions(
    values: pd.DataFrame, clip_means: pd.DataFrame, manifest: pd.DataFrame, factors: Sequence[str]
) -> Iterator[TestRow]:
    """Yield F tests over clips, and the paired t tests over participants of Shu et al. (2018).

    Args:
        values: One question's answers.
        clip_means: The result of `pivot_clip_means` for `values`.
        manifest: Each clip's `condition` and factor levels, indexed by clip.
        factors: The design's factors. With two or more, each is tested besides `condition`.
    """
    for key, rows in values.groupby("measure"):
        measure, magnitude, test = str(key), rows["value"].abs().max(), "paired t over participants"
        means = clip_means[measure].dropna()
        for factor in ["condition", *(factors if len(factors) > 1 else ())]:
            yield from _run_anova(measure, factor, means, manifest[factor], magnitude)
            is_condition = factor == "condition"
            levels = rows["condition"] if is_condition else rows["clip"].map(manifest[factor])
            table = rows["value"].groupby([rows["participant"], levels]).mean().unstack()
            for a, b in _list_pairs(table.columns):
                contrast = f"{a} − {b}" if is_condition else f"{factor}: {a} − {b}"
                yield from _run_t_test(measure, test, contrast, table[a] - table[b], magnitude)


def run_class_tests(proportions: pd.DataFrame, manifest: pd.DataFrame) -> Iterator[TestRow]:
    """Yield the tests of Shu et al. (2019) for the task `class`.

    Args:
        proportions: Each clip's proportions of the answers `hh`, `ho` and `oo`, indexed by clip.
        manifest: Each clip's true `class`, `animacy` and `condition`, indexed by clip.
    """
    design = manifest.reindex(proportions.index, columns=["class", "animacy", "condition"])
    hh, oo = (proportions[name][design["class"] == name] for name in ("hh", "oo"))
    yield from _run_t_test("hh", "t over clips", "two agents' clips − chance", hh - 1 / 3)
    for name in "ho", "oo":
        rows = proportions[design["class"] == name]
        for other in proportions.columns.drop(name):
            contrast = f"{name} − {other} in {name} clips"
            yield from _run_t_test(name, "paired t over clips", contrast, rows[name] - rows[other])
    animacy = design["animacy"][hh.index].dropna()
    if np.isfinite(r := compute_correlation(animacy, hh := hh[animacy.index])):
        regression = stats.linregress(animacy, hh)
        if has_variance(hh - regression.slope * animacy, 1):  # otherwise t is infinite
            predictor = "animacy, in two agents' clips"
            yield "hh", "r over clips", predictor, r, f"{len(animacy) - 2}", regression.pvalue
    yield from _run_anova("oo", "kinds of object pair", oo, conditions := design["condition"])
    samples = dict(list(oo.groupby(conditions)))
    for a, b in _list_pairs(samples):
        # Student's t is the signed root of F. `ttest_ind` would warn if one sample is constant.
        for *_, f, df, p in _run_anova("oo", "", pd.concat([samples[a], samples[b]]), conditions):
            t = np.copysign(np.sqrt(max(f, 0)), samples[a].mean() - samples[b].mean())
            yield "oo", "t over clips", f"{a} − {b}", t, df.removeprefix("1, "), p


def add_holm_correction(tests: pd.DataFrame) -> pd.DataFrame:
    """Add the column `p_holm`. A family is the tests of one kind on one question's measure."""
    keys = ["question", "measure", "test"]
    ordered = tests.dropna(subset="p").sort_values("p", kind="stable")
    scaled = ordered["p"] * (ordered.groupby(keys).cumcount(ascending=False) + 1)
    return tests.assign(p_holm=ordered.assign(p=scaled).groupby(keys)["p"].cummax().clip(upper=1))
