"""The two experiments of Shu et al. (2019), with observers instead of human participants."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from hs_envs import Clips
from hs_envs.simulation.paper_protocol import OBJECT_PAIRS
from hs_lab.reports.segments import compute_segments
from hs_lab.stimuli.paper import ACT_EVERY_BY_CONDITION
from hs_lab.stimuli.stimulus_set import StimulusSet
from hs_lab.study.statistics import compute_correlation
from hs_observers import Space
from hs_observers.base import CLASS_COLUMNS
from hs_observers.models.gaussians import CLASSES, GaussianClassifier, cross_validate_probabilities
from hs_observers.models.space import compute_points

# The response proportions of 30 participants to the paper's clips. They are digitized from Fig. 5
# of Shu, Peng, Lu and Zhu (2019), to about ±0.005.
HUMAN_RESPONSES = pd.DataFrame.from_dict(
    {
        "hh_7": (0.391, 0.411, 0.198),
        "hh_10": (0.473, 0.420, 0.111),
        "hh_20": (0.570, 0.329, 0.101),
        "hh_50": (0.599, 0.280, 0.121),
        "hh_100": (0.643, 0.242, 0.116),
        "ho": (0.285, 0.628, 0.092),
        "collision": (0.077, 0.126, 0.797),
        "rod": (0.314, 0.174, 0.517),
        "spring": (0.227, 0.184, 0.589),
        "rope": (0.111, 0.213, 0.676),
    },
    "index",
    columns=list(CLASSES),
).rename_axis("condition")
HO_THRESHOLD = 0.4  # Experiment 2 uses the clips with a higher proportion of ho responses


@dataclass(frozen=True)
class PerceptionResult:
    """The result of `run_perception_experiments`.

    Attributes:
        points: For each of the 850 clips, its condition, class, animacy, coordinates and class
            probabilities.
        proportions: Mean class probabilities in the layout of `HUMAN_RESPONSES`, for the `space`,
            for the paper's recipe (`literal_space`), for that recipe refitted to these clips in two
            folds (`space_of_all_animacies`), for the `planner`, and for the true `labels`.
        false_ho_segments: The segments of the hh and oo clips whose probability of ho exceeds
            `HO_THRESHOLD`, with the roles that the planner infers.
        true_ho_segments: The segments of the ho clips, with their true roles.
    """

    points: pd.DataFrame
    proportions: dict[str, pd.DataFrame]
    false_ho_segments: pd.DataFrame
    true_ho_segments: pd.DataFrame

    @property
    def correlations(self) -> pd.DataFrame:
        """The result of `correlate_with_humans` for each table of `proportions`, as rows."""
        return pd.DataFrame({k: correlate_with_humans(v) for k, v in self.proportions.items()}).T


def correlate_with_humans(proportions: pd.DataFrame) -> dict[str, float]:
    """Correlate a table in the layout of `HUMAN_RESPONSES` with that table, and with its parts."""
    animacies, pairs, classes = list(ACT_EVERY_BY_CONDITION), list(OBJECT_PAIRS), list(CLASSES)
    selections = {
        "all": (list(HUMAN_RESPONSES.index), classes),
        "animacies": (animacies, classes),
        "object_pairs": (pairs, classes),
        "animacies_hh": (animacies, ["hh"]),
        "object_pairs_oo": (pairs, ["oo"]),
    }
    return {
        name: compute_correlation(proportions.loc[cells], HUMAN_RESPONSES.loc[cells])
        for name, cells in selections.items()
    }


def average_by_condition(probabilities: ArrayLike, stimuli: Clips) -> pd.DataFrame:
    """Average the rows of shape (clips, classes) that are not NaN, as in `HUMAN_RESPONSES`."""
    table = pd.DataFrame(np.asarray(probabilities, float), columns=list(CLASSES))
    return table.groupby(stimuli.facts["condition"]).mean().loc[HUMAN_RESPONSES.index]


def run_perception_experiments(
    stimuli: StimulusSet, space: Space, literal_space: Space, seed: int
) -> PerceptionResult:
    """Classify the paper's stimuli. Nothing is fitted to human responses.

    Args:
        stimuli: The result of `paper_set`, with the observer `planner`.
        space: A space that was fitted to the classes of other clips.
        literal_space: The paper's recipe, fitted to other clips at full animacy.
        seed: The seed of the folds.
    """
    clips, manifest = stimuli.clips, stimuli.manifest
    scores, classes = space.observe(clips), manifest["class"].to_numpy(str)
    points = manifest[["clip", "condition", "class", "animacy"]].merge(scores.per_clip, on="clip")
    literal_points = compute_points(literal_space.physics_, clips)
    probabilities = {
        "space": points[list(CLASS_COLUMNS)],
        "literal_space": literal_space.gaussians_.predict_proba(literal_points),
        "space_of_all_animacies": cross_validate_probabilities(
            GaussianClassifier, literal_points, classes, seed
        ),
        "planner": manifest[[f"planner.{name}" for name in CLASS_COLUMNS]],
        "labels": classes[:, None] == CLASSES,
    }
    proportions = {name: average_by_condition(p, clips) for name, p in probabilities.items()}
    entities = scores.per_entity.merge(stimuli.entities).merge(points[["clip", "class", "p_ho"]])
    false_ho = entities[(entities["class"] != "ho") & (entities["p_ho"] > HO_THRESHOLD)]
    true_ho = entities[entities["class"] == "ho"]
    return PerceptionResult(
        points,
        proportions,
        compute_segments(false_ho.assign(agent=false_ho["planner.p_agent"])),
        compute_segments(true_ho.assign(agent=1.0 * (true_ho["entity"] != "object_0"))),
    )
