"""Object-to-agent segments in the violation-intention space (Shu et al. 2019, Experiment 2)."""

import numpy as np
import pandas as pd

from hs_observers.models.space import COORDINATES

VERTICAL_TOLERANCE = 30  # degrees


def compute_segments(entities: pd.DataFrame) -> pd.DataFrame:
    """Return the segment from the object to the agent for each clip with two entities.

    Args:
        entities: A row for each entity, with its `clip`, `violation`, `intention` and `agent`. Of
            a clip's two entities, the one with the greater `agent` score is taken as the agent.

    Returns:
        A row for each clip whose two scores differ, sorted by descending `margin`, which is their
        difference. The end points are in the columns `object_*` and `agent_*`. `orientation` is in
        degrees from the violation axis, after dividing each coordinate by its standard deviation.
    """
    axes = list(COORDINATES)
    complete = entities.dropna(subset=[*axes, "agent"]).sort_values(["clip", "agent"])
    pairs = complete[complete.groupby("clip")["agent"].transform("size") == 2].set_index("clip")
    objects, agents = (pairs[[*axes, "agent"]].iloc[start::2] for start in (0, 1))
    deltas = (agents - objects)[axes] / pairs[axes].std()
    table = objects[axes].add_prefix("object_").join(agents[axes].add_prefix("agent_"))
    table["margin"] = agents["agent"] - objects["agent"]
    table["orientation"] = np.degrees(np.arctan2(deltas["intention"], deltas["violation"])) % 360
    return table[table["margin"] > 0].dropna().sort_values("margin", ascending=False, kind="stable")


def compute_vertical_fraction(segments: pd.DataFrame) -> float:
    """Return the fraction of `segments` within `VERTICAL_TOLERANCE` of 90°. Chance is 1/6."""
    return float(((segments["orientation"] - 90).abs() <= VERTICAL_TOLERANCE).mean())
