"""Restores the regions and moving doors of a recorded clip from its facts and events."""

import json

import numpy as np

from hs_envs import Clips
from hs_envs.common.typing import BoolArray, FloatArray
from hs_envs.scenarios.fixtures import Door, Region
from hs_envs.scenarios.geometry import Segment
from hs_envs.scenarios.room import Room
from hs_envs.scenarios.scenario import FPS

_TIME_TOLERANCE = 1e-6  # seconds


def restore_fixtures(
    clips: Clips, room: Room | None, times: FloatArray
) -> tuple[list[Region], list[Segment], BoolArray]:
    """Return the regions, the doors' segments, and closed flags of shape (times, doors).

    `clips` holds one clip. There are no regions or doors if `room` is None, or if the clip lacks
    the metadata that `record` stores.
    """
    regions, doors = ([], []) if room is None else _parse_definition(clips, room)
    is_closed = np.ones((len(times), len(doors)), bool)
    if doors and (events := clips.encoded_events) is not None:
        times = times + _TIME_TOLERANCE
        for index in range(len(doors)):
            rows = events[(events["entity"] == f"doors[{index}]") & (events["action"] == "open")]
            for start_time, end_time in zip(rows["start_time"], rows["end_time"], strict=True):
                # `end_time` is the last open frame, which lasts for one tick.
                is_closed[(start_time <= times) & (times < end_time + 1 / FPS), index] = False
    return regions, doors, is_closed


def _parse_definition(clips: Clips, room: Room) -> tuple[list[Region], list[Segment]]:
    # A CSV file keeps the fact `definition`, but not the events that give the doors' states.
    if "definition" not in clips.facts or (clips.actions is None and clips.encoded_events is None):
        return [], []
    try:
        table = json.loads(clips.facts["definition"].iloc[0])
        regions = [Region(**fields) for fields in table["regions"]]
        return regions, [Door(**fields).get_segment(room) for fields in table["doors"]]
    except KeyError, TypeError, ValueError:  # a missing value, a user's own fact, or another room
        return [], []
