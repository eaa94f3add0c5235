"""The stored form of clips, which saving and loading share.

The standard table has a row for each sample, with `COLUMNS` and optionally `radius` and `heading`.
A saved Parquet file is that table, with the rest in its key-value metadata:

- `DESCRIPTION_KEY`: JSON with the `version` and `fps`, and the `scale`, `room` and `radius` if all
  clips or entities share them. If the rooms differ, `rooms` lists the distinct ones.
- `FACTS_KEY`: the facts.
- `CLIPS_KEY`: the `scale` and `room_index` of each `clip`, if either differs between clips.
- `EVENTS_KEY`: the events, if there are any.

The last three are Parquet files in Base64, since Parquet's metadata must be text. Version 1 has
one scale and one room, and no radii, headings, velocities or events.
"""

from typing import Any

from hs_envs.scenarios.room import Room

REQUIRED_COLUMNS = ("entity", "x", "y")
COLUMNS = ("clip", "frame", *REQUIRED_COLUMNS, "time")
SIZE_LABELS = ("radius", "diameter", "area")  # that a reader accepts, in order of precedence
BODY_LABELS = (*SIZE_LABELS, "heading")
SCALE_COLUMN = "typical_speed"  # in a CSV file
# The columns that hold each rollout array of `Clips`.
ROLLOUT_COLUMNS = {
    "actions": ("action",),
    "rewards": ("reward",),
    "pushes": ("push_x", "push_y"),
    "velocities": ("velocity_x", "velocity_y"),
}
FORMAT_VERSION = 2
DESCRIPTION_KEY, FACTS_KEY = b"heider_simmel", b"heider_simmel.facts"
CLIPS_KEY, EVENTS_KEY = b"heider_simmel.clips", b"heider_simmel.events"
# A time column with no stated unit is read as seconds only if that gives a rate in this range.
MIN_PLAUSIBLE_FPS, MAX_PLAUSIBLE_FPS = 2 / 3, 1010.0


def encode_room(room: Room | None) -> dict[str, Any] | None:
    """Return a room in the form that the description stores."""
    if room is None:
        return None
    return {"corners": room.corners, "doors": room.doors, "extra_walls": room.extra_walls}


def decode_room(stored: dict[str, Any] | None) -> Room | None:
    """Invert `encode_room`."""
    if stored is None:
        return None
    return Room(stored["corners"], stored["doors"], stored["extra_walls"])
