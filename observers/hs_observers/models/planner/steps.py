"""Selects the frames that the filters use, and describes each step between two of them.

The unit of time is a clip's *tick*: the simulator's, or its frame interval if that is longer.
Otherwise a step depends only on the frames up to its own. Points and vectors are complex numbers.
"""

from dataclasses import dataclass
from itertools import product

import numpy as np

from hs_envs.clips.dataset import Clips
from hs_envs.common import ragged
from hs_envs.common.jit import kernel
from hs_envs.common.typing import Array, BoolArray, FloatArray, IndexArray
from hs_envs.scenarios.scenario import TICK
from hs_observers.coverage import MAX_GAP

STEP = np.dtype(
    [
        ("age", np.int64),  # the number of steps since the start or the last gap
        ("time", float),  # at the end of the step, in ticks since the clip's start
        ("duration", float),
        ("position", complex, 2),  # observed at the end of the step
        ("velocity", complex, 2),  # the mean over the step
        ("length", float),  # the longer of the two displacements
        ("recent_speed", float, 2),  # the maximum over the few previous steps
        ("wall_normals", float, (2, 3)),  # xx, xy and yy of the sum of n nᵀ over reachable walls
        ("pair_normal", complex),  # the unit vector between the discs if they may touch, or 0
        ("contact_prior", float),  # that a possible contact differs from its prediction
    ],
    align=True,
)
_MAX_SKIPPED_DISTANCE = 2.2  # a frame is used early if a disc has moved this far
_GAP_FACTOR = 3.5  # a step this many times longer than a tick restarts the filters
_SPEED_WINDOW = 4  # steps
_CONTACT_MARGIN = 0.35  # allows for position noise
# Linear interpolation shows a bounce as two turns, up to one simulator tick from the contact.
_CHORD_TICKS, _MAX_CHORD_GAP = 1.5, 1.0
# In short steps of a slowed clip, each of the two turns is seen separately and further away.
_SHORT_STEP, _SHORT_CHORD_TICKS, _MAX_SHORT_CHORD_GAP = 0.75, 3.5, 1.5
_CONTACT_PRIOR, _FIRST_CONTACT_PRIOR = 0.1, 0.3  # a contact in the first step is never predicted


@dataclass(frozen=True)
class Steps:
    """The steps of all clips. A clip's first step has the age 0, and holds only a position.

    Attributes:
        records: Shape (steps,), of `STEP`.
        counts: Shape (clips,). The number of steps in each clip.
        tick_seconds: Shape (clips,). The length of each clip's tick.
        is_swapped: Shape (steps,). Whether the entities are in the reverse of the clip's order.
        latest_indices: Shape (frames,). The clip's last step up to each frame, or −1.
    """

    records: Array
    counts: IndexArray
    tick_seconds: FloatArray
    is_swapped: BoolArray
    latest_indices: IndexArray


def build_steps(clips: Clips, walls: Array) -> Steps:
    """Return the steps of clips of two entities, in a room with `walls` of `WALL`."""
    points, frame_clips = clips.positions.reshape(-1, 2, 2) @ [1, 1j], clips.clip_index_per_frame
    times, is_selected = clips.elapsed_times, np.zeros(len(frame_clips), bool)
    _select_frames(points, times, frame_clips, is_selected)
    tick_seconds, step_clips = np.maximum(1 / clips.frame_rates, TICK), frame_clips[is_selected]
    counts = np.bincount(step_clips, minlength=len(clips))
    records = np.zeros(len(step_clips), STEP)
    # The filters treat the two discs in turn, so a fixed order makes the results symmetric.
    points = points[is_selected]
    starts = points[ragged.compute_offsets(counts)[step_clips]]
    is_swapped = starts[:, 0] > starts[:, 1]
    records["position"] = np.where(is_swapped[:, None], points[:, ::-1], points)
    records["time"] = times[is_selected] / tick_seconds[step_clips]
    durations = np.diff(records["time"], prepend=0)
    is_start = (ragged.compute_local_indices(counts) == 0) | (durations > _GAP_FACTOR)
    is_start |= durations * tick_seconds[step_clips] > MAX_GAP
    indices = np.arange(len(records))
    records["age"] = indices - np.maximum.accumulate(np.where(is_start, indices, 0))
    records["duration"] = np.where(is_start, 1, durations)
    displacements = records["position"] - get_previous(records, "position")
    records["velocity"] = displacements / records["duration"][:, None]
    records["length"] = np.abs(displacements).max(axis=1)
    _describe_contacts(records, walls)
    latest = np.cumsum(is_selected) - 1
    latest[latest < ragged.compute_offsets(counts)[frame_clips]] = -1
    return Steps(records, counts, tick_seconds, is_swapped, latest)


def get_previous(records: Array, field: str, lag: int = 1) -> Array:
    """Return `field` from `lag` steps earlier, or from the step of age 0 if that is later."""
    values: Array = records[field][np.arange(len(records)) - np.minimum(records["age"], lag)]
    return values


def compute_wall_offsets(points: Array, wall: Array) -> Array:
    """Return the vector to each of `points` from the nearest point of one `WALL`."""
    local = (points - wall["start"]) / wall["direction"]
    offsets: Array = (local - np.clip(local.real, 0, wall["length"])) * wall["direction"]
    return offsets


@kernel
def _select_frames(
    points: Array, times: FloatArray, frame_clips: IndexArray, is_selected: BoolArray
) -> None:
    """Select complete frames about one `TICK` apart. More would add cost, and little evidence."""
    last = -1
    for frame in range(len(times)):
        if frame_clips[frame] != frame_clips[last]:
            last = -1
        if np.isnan(points[frame, 0] + points[frame, 1]):
            continue
        if last >= 0:
            if times[frame] == times[last]:
                continue
            interval = min(times[frame] - times[frame - 1], TICK)
            first, second = points[frame, 0] - points[last, 0], points[frame, 1] - points[last, 1]
            is_due = times[frame] - times[last] >= TICK - 0.55 * interval
            if not is_due and max(abs(first), abs(second)) < _MAX_SKIPPED_DISTANCE:
                continue
        is_selected[frame], last = True, frame


def _describe_contacts(records: Array, walls: Array) -> None:
    """Fill the fields that say which contacts are possible in or just before each step."""
    lags, durations = range(1, _SPEED_WINDOW + 1), records["duration"]
    velocities = np.stack([get_previous(records, "velocity", lag) for lag in lags])
    path = np.stack([get_previous(records, "position", lag) for lag in range(3)])
    records["recent_speed"] = np.abs(velocities).max(axis=0)
    # A bounce in the first step hides the normal speed, which may be as high as any other.
    min_speeds = (records["age"] == 2) * records["recent_speed"].max(axis=1)

    def find_contact_normals(offsets: Array, motions: Array, distance: float) -> Array:
        """Return the unit normal at the closest of `offsets`, or 0 if a contact is impossible."""
        nearest = np.take_along_axis(offsets, np.abs(offsets).argmin(axis=0)[None], 0)[0]
        normals: Array = np.sign(nearest)
        normal_speeds = (motions * normals.conj()).real
        speeds = np.maximum(np.abs(normal_speeds).max(axis=0), min_speeds)
        reaches = np.minimum(_CHORD_TICKS * speeds, _MAX_CHORD_GAP) + speeds * durations / 2
        # Noise inflates the highest speed, so between discs, which are often near, use the mean.
        chord_speeds = speeds if distance == 1 else np.abs(normal_speeds.mean(axis=0))
        chords = np.minimum(_SHORT_CHORD_TICKS * chord_speeds, distance * _MAX_SHORT_CHORD_GAP)
        reaches = np.where(durations < _SHORT_STEP, np.maximum(reaches, chords), reaches)
        normals[np.abs(nearest) > distance + _CONTACT_MARGIN + reaches] = 0
        return normals

    for wall, disc in product(walls, range(2)):
        offsets = compute_wall_offsets(path[..., disc], wall)
        normals = find_contact_normals(offsets, velocities[..., disc], 1)
        products = normals.real**2, normals.real * normals.imag, normals.imag**2
        records["wall_normals"][:, disc] += np.stack(products, axis=-1)
    offsets = np.diff(path)[..., 0]
    # A push or a wall may have changed either velocity, so the current step counts too.
    motions = np.diff(np.concat([velocities, records["velocity"][None]]))[..., 0]
    offsets = np.concat([offsets, (offsets[:1] + offsets[1:2]) / 2])
    records["pair_normal"] = find_contact_normals(offsets, motions, 2)
    records["contact_prior"] = np.where(records["age"] == 2, _FIRST_CONTACT_PRIOR, _CONTACT_PRIOR)


def accumulate_maxima(steps: Steps, values: FloatArray) -> FloatArray:
    """Return the maximum of `values`, of shape (steps,), over each clip's steps so far."""
    # Complex numbers are ordered by their real part first, so the maximum restarts in each clip.
    return np.maximum.accumulate(ragged.compute_segment_ids(steps.counts) + 1j * values).imag
