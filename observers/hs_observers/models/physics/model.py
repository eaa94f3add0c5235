"""The violation-of-physics index (Shu et al. 2019, Eq. 3)."""

import re
from collections.abc import Callable, Mapping
from dataclasses import asdict, replace
from typing import Any, NamedTuple, Self

import numpy as np
import torch
from numpy.typing import ArrayLike
from torch import Tensor

from hs_envs.clips.dataset import Clips
from hs_envs.clips.resampling import find_nearest_frames
from hs_envs.common import ragged
from hs_envs.common.errors import InputError
from hs_envs.common.serialization import Arrays
from hs_envs.common.typing import Array, BoolArray, FloatArray, IndexArray
from hs_envs.common.validation import validate_int
from hs_envs.scenarios.room import Room
from hs_observers.base import FittedObserver, Judgement, check_clips
from hs_observers.coverage import OUTSIDE_ROOM, find_clips_outside_room
from hs_observers.models.physics.network import (
    PhysicsNetwork,
    compute_squared_errors,
    train_network,
)
from hs_observers.models.physics.retiming import RetimedClips, retime_clips

# The LSTM is reliable only up to the sequence length of its training, so a longer clip is split
# into overlapping windows. Both lengths are in frames.
_WINDOW_LENGTH, _WINDOW_OVERLAP = 31, 8
_BATCH_SIZE = 256  # windows
_STEP_LENGTH_FACTOR = 1.1  # times the root mean square of the training velocities' components
REST_DISTANCE = 0.2
"""An entity that moves less than this many step lengths in a step is at rest."""
_REST_WEIGHT = 0.05  # rest fits an agent as well as an object

# The file format's key for each constructor parameter, field of the room and member of the network.
_STORED_KEYS = {
    "n_updates": "n_updates",
    "random_state": "random_state",
    "literal": "literal",
    "corners": "corners",
    "doors": "doors",
    "extra_walls": "extra_walls",
    "feature_mean": "centre",
    "feature_std": "spread",
    "velocity_scale": "step",
    "embedding": "embedding",
    "lstm": "memory",
    "readout": "readout",
}
_PYTHON_NAMES = {key: name for name, key in _STORED_KEYS.items()}


class Violations(NamedTuple):
    """The index in squared length units per step, which does not depend on the playback speed.

    Attributes:
        retimed: The clips as the network saw them.
        by_entity: Shape (clips × 2,).
        by_step: One value for each frame of `retimed.clips`.
    """

    retimed: RetimedClips
    by_entity: FloatArray
    by_step: FloatArray


class Physics(FittedObserver):
    """Measures how far two entities deviate from the predictions of a network trained on objects.

    Each clip is denoised, and retimed so that its entities move about as far in a step as the
    training objects did in a frame. `violation` is the square of the mean error of the predicted
    velocity, over the steps in which the entity moves. It is converted back to length units per
    frame, at the frame rate of the training clips. The first step of a clip and the first after a
    gap are not scored. Nor are steps with an entity outside the room, where the network has no
    training data.

    Args:
        n_updates: The number of gradient steps, each on 16 windows of up to 31 frames.
        random_state: Seeds the initial weights and the batches.
        literal: Use the paper's index instead: the mean squared error over all steps, at the frame
            rate of the training clips. It depends on a clip's frame rate, phase and noise.

    Attributes:
        network_: After `fit`, the trained network.
        room_: After `fit`, the room of the training clips, or None if it is unknown.
        fps_: After `fit`, the frame rate of the training clips.
    """

    kind = "physics"
    needs_two_entities = True

    def __init__(self, n_updates: int = 2000, random_state: int = 0, literal: bool = False) -> None:
        self.n_updates, self.random_state, self.literal = n_updates, random_state, literal

    def fit(
        self,
        clips: Clips,
        y: ArrayLike | None = None,
        progress_callback: Callable[[float], object] = lambda fraction: None,
    ) -> Self:
        """Train the network on the clips of class `oo`, or on all clips if they have no classes.

        Args:
            clips: Clips of two entities.
            y: The class of each clip. The default is `clips.facts["class"]`, if it exists.
            progress_callback: Receives the completed fraction after each update.

        Returns:
            This observer.
        """
        check_clips(clips)
        if (classes := clips.facts.get("class") if y is None else y) is not None:
            clips = clips[np.strings.lower(np.asarray(classes, str)) == "oo"]
        if not len(clips):
            raise InputError('y or facts["class"] must include the class oo (two objects).')
        _check_two_entities(clips)
        if not len(windows := _Windows(clips.resample(clips.fps))):
            raise InputError("clips must hold 3 consecutive frames with both entities visible.")
        positions, _, is_scored = windows.get_batch(slice(None))
        if not positions.diff(dim=0).any():
            raise InputError("clips must hold a moving entity, but every position is constant.")
        corners = torch.tensor(clips.room.corners if clips.room else []).reshape(-1, 2)
        update_count = validate_int("n_updates", self.n_updates, 1, 10**7)
        seed = validate_int("random_state", self.random_state, 0, 2**63 - 1)
        self.network_ = train_network(
            corners, positions, torch.from_numpy(is_scored), update_count, seed, progress_callback
        )
        self.room_, self.fps_ = clips.room, clips.fps
        return self

    def judge(self, clips: Clips) -> Judgement:
        """Compute the index.

        Args:
            clips: Clips of two entities, in the room of the training clips.

        Returns:
            The column `violation` for clips, entities and frames.
        """
        return make_judgement(clips, self.compute_violations(clips))

    def compute_violations(self, clips: Clips) -> Violations:
        """Compute the index for each entity and step.

        Args:
            clips: Clips of two entities, in the room of the training clips.

        Returns:
            The index, with the clips on which it was computed.
        """
        self.check_fitted()
        _check_two_entities(clips)
        if self.room_ and not clips.room:
            raise InputError("clips.room is None; set room= (--room), or use `hs fit physics`.")
        if clips.room != self.room_:
            raise InputError(
                "clips.room differs from the room to which the physics model was fitted;"
                " fit a model to objects in the clips' room with `hs fit physics`."
            )
        if self.literal:
            return _compute_literal_violations(clips, self.fps_, self.network_)
        retimed = retime_clips(clips, self.step_length, self.fps_)
        errors = _compute_step_errors(retimed.clips, self.network_)
        paths = retimed.clips.positions.reshape(-1, 2, 2)
        is_moving = np.linalg.norm(paths - np.roll(paths, 1, 0), axis=-1) >= self.rest_distance
        weights = np.where(is_moving | np.roll(is_moving, -1, 0), 1, _REST_WEIGHT)
        means = ragged.compute_group_means(
            retimed.clips.entity_index_per_sample, np.sqrt(errors).ravel(), 2 * len(clips),
            weights.ravel(),
        )  # fmt: skip
        return Violations(retimed, means**2, errors.mean(axis=1))

    @property
    def step_length(self) -> float:
        """The distance of one step, in length units: 1 disc radius for the pretrained model."""
        return _STEP_LENGTH_FACTOR * float(self.network_.velocity_scale)

    @property
    def rest_distance(self) -> float:
        """The displacement in one step, in length units, below which an entity is at rest."""
        return 0.0 if self.literal else REST_DISTANCE * self.step_length

    def dump(self) -> tuple[dict[str, Any], Arrays]:
        parameters = _rename_keys(self.get_params(), _STORED_KEYS)
        room = self.room_ and _rename_keys(asdict(self.room_), _STORED_KEYS)
        tensors = _rename_keys(self.network_.state_dict(), _STORED_KEYS)
        arrays = {key: tensor.numpy() for key, tensor in tensors.items()}
        return {"parameters": parameters, "room": room, "fps": self.fps_}, arrays

    @classmethod
    def restore(cls, description: Mapping[str, Any], arrays: Arrays) -> Self:
        # Format 1 has only the literal index.
        observer = cls(**{"literal": True} | _rename_keys(description["parameters"], _PYTHON_NAMES))
        room, observer.fps_ = description["room"], float(description["fps"])
        observer.room_ = room and Room(**_rename_keys(room, _PYTHON_NAMES))
        tensors = {key: torch.tensor(array) for key, array in arrays.items()}
        with torch.random.fork_rng(devices=[]):  # leaves the caller's global generator unchanged
            observer.network_ = PhysicsNetwork(tensors["corners"]).requires_grad_(False)
        observer.network_.load_state_dict(_rename_keys(tensors, _PYTHON_NAMES))
        return observer


def compute_constant_velocity_violation(clips: Clips) -> FloatArray:
    """Return each clip's violation under a baseline that predicts no change in velocity."""
    _check_two_entities(clips)
    violations = _compute_literal_violations(clips, clips.fps, lambda p: p[:-1].diff(dim=0))
    return violations.by_entity.reshape(-1, 2).mean(axis=1)


def make_judgement(
    clips: Clips, violations: Violations, other: Judgement | None = None
) -> Judgement:
    """Convert `violations`, and any `other` judgement of the retimed clips, to those of `clips`."""
    retimed, other = violations.retimed, other or Judgement({})
    factors = retimed.speeds**4  # a squared change in velocity, from per step to per frame
    by_entity = {"violation": violations.by_entity * factors.repeat(2), **other.by_entity}
    by_step = {"violation": violations.by_step * factors.repeat(retimed.clips.n_frames)}
    is_missing = np.isnan(clips.positions.reshape(-1, 4)).any(axis=1)
    by_frame = {
        name: np.where(is_missing, np.nan, values[retimed.nearest_steps])
        for name, values in {**by_step, **other.by_frame}.items()
    }
    judgement = Judgement.from_entity_scores(clips, by_entity, by_frame)
    reasons = np.where(find_clips_outside_room(clips), OUTSIDE_ROOM, retimed.missing_reasons)
    return replace(judgement, missing_reasons=reasons.tolist())


def _rename_keys(values: Mapping[str, Any], names: Mapping[str, str]) -> dict[str, Any]:
    """Replace the part of each key before its first dot. Raise `KeyError` if `names` lacks it."""
    return {re.sub(r"^\w+", lambda match: names[match[0]], key): values[key] for key in values}


def _check_two_entities(clips: Clips) -> None:
    if (invalid_counts := clips.n_entities[clips.n_entities != 2]).size:
        raise InputError(
            f"physics and space need two entities in each clip, got {invalid_counts[0]}. They also"
            " need a model fitted to the clips' room with `hs fit`."
        )


def _compute_step_errors(clips: Clips, predict: Callable[[Tensor], Tensor]) -> FloatArray:
    """Return the squared errors of `predict`, which acts as the network, in shape (frames, 2)."""
    windows, errors = _Windows(clips), np.full((len(clips.frames), 2), np.nan)
    for start in range(0, len(windows), _BATCH_SIZE):
        positions, frames, is_scored = windows.get_batch(slice(start, start + _BATCH_SIZE))
        batch_errors = compute_squared_errors(positions, predict(positions)).numpy()
        errors[frames[is_scored]] = batch_errors[is_scored]
    return errors


def _compute_literal_violations(
    clips: Clips, fps: float, predict: Callable[[Tensor], Tensor]
) -> Violations:
    """Compute Eq. 3 at the frame rate `fps`."""
    resampled = clips.resample(fps)
    errors = _compute_step_errors(resampled, predict)
    means = ragged.compute_group_means(
        resampled.entity_index_per_sample, errors.ravel(), 2 * len(clips)
    )
    nearest = find_nearest_frames(clips, resampled)
    retimed = RetimedClips(
        resampled, nearest, np.ones(len(clips)), np.zeros(len(clips)), np.full(len(clips), None)
    )
    return Violations(retimed, means, errors.mean(axis=1))


class _Windows:
    """Windows of consecutive frames with both entities visible in the room, shortest first."""

    def __init__(self, clips: Clips) -> None:
        self._positions: Array = clips.positions.reshape(-1, 2, 2).astype(np.float32)
        is_valid = ~np.isnan(self._positions[:, 0, 0] + self._positions[:, 1, 0])
        if clips.room is not None:
            is_valid &= (clips.room.compute_distance_outside(self._positions) < 1).all(axis=1)
        continues_run = is_valid & np.roll(is_valid, 1)
        continues_run[clips.frame_offsets] = False
        run_starts = np.flatnonzero(is_valid & ~continues_run)
        run_ends = np.flatnonzero(is_valid & ~np.roll(continues_run, -1)) + 1
        stride = _WINDOW_LENGTH - _WINDOW_OVERLAP
        excess_lengths = np.maximum(run_ends - run_starts - _WINDOW_LENGTH, 0)
        counts = (run_ends - run_starts >= 3) * (1 - (-excess_lengths // stride))
        runs, indices = ragged.compute_segment_ids(counts), ragged.compute_local_indices(counts)
        starts = run_starts[runs] + indices * stride
        lengths = np.minimum(run_ends[runs] - starts, _WINDOW_LENGTH)
        order = np.argsort(lengths, kind="stable")
        self._starts, self._lengths = starts[order], lengths[order]
        # The number of frames before the first scored one.
        self._warm_up_lengths = np.where(indices[order] > 0, _WINDOW_OVERLAP - 1, 1)

    def __len__(self) -> int:
        return len(self._starts)

    def get_batch(self, windows: slice) -> tuple[Tensor, IndexArray, BoolArray]:
        """Return a batch of windows, each padded with its last frame.

        Returns:
            The positions, of shape (frames, windows, 2, 2). Then the index of each interior frame
            and whether it is scored, both of shape (frames − 2, windows).
        """
        last_steps = self._lengths[windows] - 1
        steps = np.arange(last_steps.max() + 1)[:, None]
        frames = self._starts[windows] + np.minimum(steps, last_steps)
        is_scored = (steps >= self._warm_up_lengths[windows]) & (steps < last_steps)
        return torch.from_numpy(self._positions[frames]), frames[1:-1], is_scored[1:-1]
