"""The table of events: which entity does what to whom in a clip, and when.

Users see each clip's name. `Clips` stores its index, so that renaming a clip keeps its events.
"""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from hs_envs.common.errors import InputError
from hs_envs.common.typing import Array, FloatArray, IndexArray
from hs_envs.common.validation import make_value_error

_TEXT_COLUMNS, TIME_COLUMNS = ["entity", "action", "target"], ["start_time", "end_time"]
EVENT_COLUMNS = ["clip", *_TEXT_COLUMNS, *TIME_COLUMNS]

type EventTable = pd.DataFrame | Mapping[str, Any] | list[dict[str, Any]]


def encode_events(events: EventTable, names: Array) -> pd.DataFrame | None:
    """Validate `events`, and replace each clip's name by its index in `names`.

    Returns:
        The rows sorted by clip, or None if there are none.
    """
    table = pd.DataFrame(events)
    if not len(table):
        return None
    if set(table.columns) | {"target"} != set(EVENT_COLUMNS):
        raise make_value_error("The columns of events", str(EVENT_COLUMNS), list(table.columns))
    table = table.reindex(columns=EVENT_COLUMNS).astype(dict.fromkeys(_TEXT_COLUMNS, "str"))
    indices = pd.Index(names).get_indexer(pd.Index(table["clip"].astype(str)))
    if (indices < 0).any():
        name = table["clip"].iloc[indices.argmin()]
        raise InputError(f"events names the clip {name!r}, but no clip has that name.")
    times = table[TIME_COLUMNS].apply(pd.to_numeric, errors="coerce").astype(np.float64)
    if (is_invalid := ~(times["start_time"] <= times["end_time"])).any():
        received = table[TIME_COLUMNS][is_invalid].iloc[0].tolist()
        raise make_value_error("An event's start_time and end_time", "ascending numbers", received)
    table[TIME_COLUMNS], table["clip"] = times, indices
    return table.sort_values("clip", kind="stable", ignore_index=True)


def decode_events(encoded: pd.DataFrame | None, names: Array) -> pd.DataFrame:
    """Invert `encode_events`. None gives a table with the same columns and no rows."""
    if encoded is None:
        types = {name: float if name in TIME_COLUMNS else "str" for name in EVENT_COLUMNS}
        return pd.DataFrame(columns=EVENT_COLUMNS).astype(types)
    return encoded.assign(clip=pd.array(names[encoded["clip"].to_numpy()], "str"))


def select_events(encoded: pd.DataFrame | None, indices: IndexArray) -> pd.DataFrame | None:
    """Return the encoded events of the clips at `indices`, renumbered in that order."""
    if encoded is None:
        return None
    selection = pd.DataFrame({"clip": indices, "new_index": np.arange(len(indices))})
    table = selection.merge(encoded, on="clip")
    return table.assign(clip=table["new_index"])[EVENT_COLUMNS] if len(table) else None


def crop_events(
    encoded: pd.DataFrame, start_times: FloatArray, end_times: FloatArray
) -> pd.DataFrame:
    """Keep the part of each event that lies between its clip's start and end time."""
    clip = encoded["clip"].to_numpy()
    table = encoded.assign(
        start_time=np.maximum(encoded["start_time"], start_times[clip]),
        end_time=np.minimum(encoded["end_time"], end_times[clip]),
    )
    return table[table["start_time"] <= table["end_time"]].reset_index(drop=True)


def retime_events(
    encoded: pd.DataFrame | None, origins: FloatArray, factors: FloatArray, new_origins: FloatArray
) -> pd.DataFrame | None:
    """Map each time t to `new_origins + factors * (t - origins)`. Each array has shape (clips,)."""
    if encoded is None:
        return None
    clip = encoded["clip"].to_numpy()[:, None]
    times = new_origins[clip] + factors[clip] * (encoded[TIME_COLUMNS].to_numpy() - origins[clip])
    return encoded.assign(start_time=times.min(axis=1), end_time=times.max(axis=1))
