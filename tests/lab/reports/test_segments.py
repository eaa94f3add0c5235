"""Object-to-agent segments in the violation-intention space."""

import pandas as pd

from hs_lab.reports.segments import compute_segments


def test_segment_points_from_object_to_agent_and_ties_are_omitted():
    rows = [("up", 1, 0.9, 0.8), ("up", 1, 0.1, 0.2), ("left", 2, 0.5, 0), ("left", 0, 0.5, 1)]
    rows += [("tie", 0, 0, 0.5), ("tie", 1, 1, 0.5)]
    entities = pd.DataFrame(rows, columns=["clip", "violation", "intention", "agent"])
    assert compute_segments(entities)["orientation"].to_dict() == {"left": 180, "up": 90}
