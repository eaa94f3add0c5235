"""Online scoring of interactivity, one frame at a time."""

from collections.abc import Callable, Hashable, Mapping
from contextlib import suppress
from itertools import combinations
from math import isnan
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from hs_envs.common.typing import Array, FloatArray, IndexArray
from hs_envs.common.validation import make_value_error, validate_float
from hs_observers.coverage import MAX_GAP
from hs_observers.models.cif.motion import compute_relative_motion
from hs_observers.models.cif.steps import INITIAL_TRACK_STATE, count_steps, interpolate_steps

type Pair = tuple[Hashable, Hashable]
type FilterState = dict[Any, Array]
"""The state of a model's filter: arrays with a row for each pair, which is zero for a new pair."""


class StepFilter(NamedTuple):
    """The parts of a fitted model that a stream uses.

    Attributes:
        step: The interval between the model's steps, in seconds.
        create_state: Returns the model's initial state for a number of pairs.
        score: Maps observations, their count for each pair and the state to the interactivity of
            each observation, and updates the state.
    """

    step: float
    create_state: Callable[[int], FilterState]
    score: Callable[[FloatArray, IndexArray, FilterState], FloatArray]


class Stream:
    """Gives the same scores as `observe` for the same frames, and expires absent entities.

    Create one with a field model's `stream` method.

    Args:
        scale: The distance that an entity typically covers in a second.
        select_filter: Maps the seconds between the first two frames to the model.
    """

    def __init__(self, scale: float, select_filter: Callable[[float], StepFilter]) -> None:
        self._scale, self._select_filter = scale, select_filter
        self._filter = select_filter(0.0)  # the first frame has no score, so any model can take it
        self._frame_count = 0
        self._start_time = self._time = -np.inf
        self._step_count = 0
        self._tracks: dict[Hashable, Any] = {}  # in order of appearance
        self._positions: dict[Hashable, FloatArray] = {}  # at the latest step
        self._scores: dict[Pair, float] = {}  # in the order of the state's rows
        self._state: FilterState = {}

    def update(
        self, time: float, positions: Mapping[Any, ArrayLike] | ArrayLike
    ) -> dict[Pair, float]:
        """Add a frame.

        Args:
            time: The frame's time in seconds, which must not decrease.
            positions: Each entity's (x, y) by name, or an array of shape (entities, 2). An entity
                that is omitted or NaN is missing from this frame.

        Returns:
            The interactivity at the latest step, by (entity, partner), of each pair that has one.
        """
        time = validate_float("time", time, -1e12, 1e12)
        if time < self._time:
            raise make_value_error("time", f"at least the previous time, {self._time:g}", time)
        by_name = _validate_positions(positions)
        self._frame_count += 1
        if self._frame_count == 2:
            self._filter, self._state = self._select_filter(time - self._time), {}
        names, step = list(self._tracks | by_name), self._filter.step
        self._start_time, self._time = self._start_time if self._step_count else time, time
        start, stop = self._step_count, int(count_steps(np.array(time - self._start_time), step))
        self._step_count = stop
        # In a long gap, only the first and the last steps can affect the result.
        is_short = stop - start < 2 * MAX_GAP / step + 7
        indices = np.arange(start, stop) if is_short else np.r_[start : start + 4, stop - 2 : stop]
        frame = np.array([by_name.get(name, (np.nan, np.nan)) for name in names]).reshape(-1, 2)
        tracks = np.array([self._tracks.get(n, INITIAL_TRACK_STATE) for n in names]).reshape(-1, 5)
        steps = np.empty((len(indices), len(names), 2))
        frames = frame, np.array([time]), np.array([1]), np.array([len(names)])
        latest_step, step_times = np.array([len(indices) - 1]), self._start_time + indices * step
        interpolate_steps(frames, latest_step, step_times, step, tracks, steps.reshape(-1, 2))
        self._tracks = {
            name: track
            for name, track in zip(names, tracks, strict=True)
            if name in by_name or time - track[0] <= max(2 * MAX_GAP, 4 * step)
        }
        for points in steps / self._scale:
            self._add_step({n: p for n, p in zip(names, points, strict=True) if not isnan(p[0])})
        return dict(self._scores)

    def _add_step(self, positions: dict[Hashable, FloatArray]) -> None:
        previous, self._positions = self._positions, positions
        pairs = list(combinations((name for name in positions if name in previous), 2))
        previous_rows = {pair: row for row, pair in enumerate(self._scores)}
        rows = np.array([previous_rows.get(pair, -1) for pair in pairs], np.int64)
        state = self._filter.create_state(len(pairs)) | {"headings": np.zeros((len(pairs), 2, 2))}
        for key, array in self._state.items():
            state[key][rows >= 0] = array[rows[rows >= 0]]
        self._state, self._scores = state, {}
        if pairs:
            tracks = np.array([[p[a], p[b]] for a, b in pairs for p in (previous, positions)])
            counts = np.ones(len(pairs), np.int64)
            step, headings = self._filter.step, state["headings"]
            motion, _ = compute_relative_motion(tracks, counts + 1, step, headings)
            scores = self._filter.score(motion, counts, state)
            self._scores = dict(zip(pairs, scores.tolist(), strict=True))


def _validate_positions(positions: Any) -> dict[Hashable, FloatArray]:
    """Return each entity's position by name. If one coordinate is NaN, both become NaN."""
    with suppress(TypeError, ValueError):
        items = positions.items() if isinstance(positions, Mapping) else enumerate(positions)
        points = {name: np.array(point, np.float64) for name, point in items}
        if all(point.shape == (2,) and not np.isinf(point).any() for point in points.values()):
            return {name: point + 0 * point[::-1] for name, point in points.items()}
    expected = "each entity's (x, y), as a dict or an array of shape (entities, 2)"
    raise make_value_error("positions", expected, positions)
