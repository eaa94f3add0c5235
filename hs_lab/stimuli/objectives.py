"""The objectives of a stimulus search. Scores are named as in the manifest: `space.p_hh`."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import product
from typing import Annotated

import numpy as np
import pandas as pd
from msgspec import Meta

from hs_envs.common.config import validate_fields
from hs_envs.common.typing import BoolArray, FloatArray, IndexArray
from hs_envs.common.validation import as_tuple, make_value_error, validate_float

_DEFAULT_WITHIN = 0.1  # standard deviations
_MIN_DIFFERENCE = 0.25  # standard deviations


class Objective(ABC):
    """Ranks the candidate clips for each group that a search returns.

    Attributes:
        scores: The names of the scores that the ranking uses.
    """

    scores: Sequence[str]

    @abstractmethod
    def rank(self, table: pd.DataFrame, sample: pd.DataFrame, n: int) -> dict[str, IndexArray]:
        """Rank candidates.

        Args:
            table: The scores of the candidates, with one row for each clip.
            sample: The scores of a random sample, which give the means and standard deviations.
            n: The maximum number of rows for each group.

        Returns:
            For each group's name, row indices of `table`, best first.
        """

    def _standardize_scores(self, table: pd.DataFrame, sample: pd.DataFrame) -> pd.DataFrame:
        sample = sample[list(self.scores)]
        return (table[list(self.scores)] - sample.mean()) / sample.std().clip(lower=1e-12)


@dataclass(frozen=True)
class Span(Objective):
    """One group that covers the range of the standardized scores, by farthest-point sampling.

    Attributes:
        scores: The names of one or more scores.
    """

    scores: Sequence[str] = ("space.violation", "space.intention")

    def __post_init__(self) -> None:
        vars(self)["scores"] = tuple(dict.fromkeys(as_tuple(self.scores)))

    def rank(self, table: pd.DataFrame, sample: pd.DataFrame, n: int) -> dict[str, IndexArray]:
        points = self._standardize_scores(table, sample).to_numpy()
        rows = np.flatnonzero(np.isfinite(points).all(axis=1))
        points, selected = points[rows].T.copy(), []
        distances = np.full(len(rows), np.inf)  # squared, to the nearest selected point
        for step in range(min(n, len(rows))):
            selected.append(best := distances.argmax() if step else (points**2).sum(0).argmin())
            distances = np.minimum(distances, ((points - points[:, best, None]) ** 2).sum(axis=0))
            distances[best] = -1
        return {"spread": rows[selected]}


@dataclass(frozen=True)
class At(Objective):
    """One group for each target value of a score, or each combination for several scores.

    Attributes:
        values: For each score's name, one or more target values.
        within: The maximum distance from a target, in the score's units. The default is 0.1
            standard deviations.
    """

    values: Mapping[str, float | Sequence[float]]
    within: Annotated[float, Meta(gt=0, le=1e12)] | None = None

    def __post_init__(self) -> None:
        validate_fields(self)
        vars(self)["scores"] = tuple(self.values)
        for score, values in self.values.items():
            for value in as_tuple(values):
                validate_float(score, value, -1e12, 1e12)

    def rank(self, table: pd.DataFrame, sample: pd.DataFrame, n: int) -> dict[str, IndexArray]:
        scores, groups = list(self.scores), {}
        unit = self.within or (_DEFAULT_WITHIN * sample[scores].std()).clip(1e-12).to_numpy()
        targets = list(product(*(dict.fromkeys(as_tuple(v)) for v in self.values.values())))
        errors = np.array([np.abs((table[scores].to_numpy() - t) / unit).max(1) for t in targets])
        for index, (target, error) in enumerate(zip(targets, errors, strict=True)):
            name = ", ".join(map("{} {:g}".format, scores, target, strict=True))
            groups[name] = _rank_by_cost(error, (error <= 1) & (errors.argmin(axis=0) == index), n)
        return groups


@dataclass(frozen=True)
class Split(Objective):
    """Two groups, in each of which one score exceeds the other by as much as possible.

    Scores with the same name, from different observers, are compared directly. Others are
    standardized first.

    Attributes:
        first: The name of one score.
        second: The name of the other.
    """

    first: str
    second: str

    def __post_init__(self) -> None:
        vars(self)["scores"] = (self.first, self.second)
        if self.first == self.second:
            raise make_value_error("second", "a score that differs from first", self.second)

    def rank(self, table: pd.DataFrame, sample: pd.DataFrame, n: int) -> dict[str, IndexArray]:
        is_same_unit = self.first.rpartition(".")[2] == self.second.rpartition(".")[2]
        table = table if is_same_unit else self._standardize_scores(table, sample)
        difference = (table[self.first] - table[self.second]).to_numpy()
        minimum = _MIN_DIFFERENCE * (sample[list(self.scores)].std().max() if is_same_unit else 1)
        return {
            f"{self.first} higher": _rank_by_cost(-difference, difference > minimum, n),
            f"{self.second} higher": _rank_by_cost(difference, -difference > minimum, n),
        }


def _rank_by_cost(costs: FloatArray, is_eligible: BoolArray, n: int) -> IndexArray:
    rows = np.flatnonzero(is_eligible)
    return rows[costs[rows].argsort(kind="stable")[:n]]
