"""The observer that classifies two entities and infers their goals by inverse planning."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from hs_envs.clips.dataset import Clips
from hs_envs.common.errors import InputError
from hs_envs.common.typing import Array, FloatArray
from hs_envs.common.validation import validate_choice, validate_float, validate_positive
from hs_envs.scenarios.scenario import TICK
from hs_observers.base import CLASS_COLUMNS, Judgement, Observer
from hs_observers.coverage import OUTSIDE_ROOM
from hs_observers.models.planner.abstention import UNDECIDED, diagnose_misfits, find_undecided_clips
from hs_observers.models.planner.dynamics import build_walls
from hs_observers.models.planner.hypotheses import MAX_NOISE_FACTOR, OBJECT_HYPOTHESES
from hs_observers.models.planner.policies import GOALS
from hs_observers.models.planner.posterior import POSTERIOR, compute_posteriors
from hs_observers.models.planner.steps import build_steps

_BATCH_FRAME_COUNT = 20_000  # limits the memory of the policies' features
_NO_POSTERIOR = np.full(POSTERIOR.itemsize // 8, np.nan).view(POSTERIOR)


class Planner(Observer):
    """Infers whether each of two entities is a passive object or an agent, and the agent's goal.

    It compares hypotheses by how well simulating them predicts each frame, and needs no fitting.

    Args:
        noise: Initial estimates of the standard deviation of an observed coordinate, in disc
            radii. The planner refines them, up to twice the highest.
        min_confidence: A clip gets no class if none has at least this probability. The minimum
            is lower for the paper's pushes at the simulator's ticks, and higher for agents that
            move far between frames. With 0 there is none.
        objects: What two objects may be. `"free"` ones only collide, elastically. `"elastic"` ones
            may also have an invisible link. `"any"` also allows inelastic collisions and drag.
    """

    needs_two_entities = True

    def __init__(
        self,
        noise: float | tuple[float, ...] = (0.015, 0.05, 0.15),
        min_confidence: float = 0.99,
        objects: str = "any",
    ) -> None:
        self.noise = noise
        self.min_confidence = min_confidence
        self.objects = objects

    def judge(self, clips: Clips) -> Judgement:
        """Compute the posterior probabilities.

        Args:
            clips: Clips of two entities in a known room, in disc radii.

        Returns:
            For clips, `p_hh`, `p_ho` and `p_oo`. For entities, `p_agent`, the most probable `goal`,
            each goal's probability, `animacy` (the expected fraction of ticks at which the entity
            acts), `push` and `max_speed` (in radii per second, and 0 for an object), and `noise`
            (in radii). The class and goal probabilities are also given for each frame, from the
            frames up to it. A clip that no hypothesis explains gets NaN throughout. One that fails
            `min_confidence` lacks only the clip's class probabilities.
        """
        levels = [
            validate_positive("noise", value) for value in np.ravel(self.noise).tolist() or [()]
        ]
        min_confidence = validate_float("min_confidence", self.min_confidence, 0, 1)
        objects = validate_choice("objects", self.objects, OBJECT_HYPOTHESES)
        by_frame, reasons = infer_posteriors(clips, levels, objects)
        if len(clips) and (reasons == OUTSIDE_ROOM).all():
            raise InputError("All clips start outside the room; positions must be in disc radii.")
        by_frame[pd.notna(reasons)[clips.clip_index_per_frame]] = _NO_POSTERIOR
        final = by_frame[clips.frame_offsets + clips.n_frames - 1]
        classes = compute_class_probabilities(final)
        is_undecided = find_undecided_clips(final, classes, min_confidence)
        classes[is_undecided], reasons[is_undecided] = np.nan, UNDECIDED
        return Judgement(
            dict(zip(CLASS_COLUMNS, classes.T, strict=True)),
            _build_goal_columns(final) | _build_estimate_columns(final),
            dict(zip(CLASS_COLUMNS, compute_class_probabilities(by_frame).T, strict=True)),
            missing_reasons=reasons.tolist(),
            by_entity_frame=_build_goal_columns(by_frame),
        )


def infer_posteriors(
    clips: Clips, noise_levels: Sequence[float], objects: str = "any"
) -> tuple[Array, Array]:
    """Run the planner's filters.

    Args:
        clips: Clips of two entities in a known room, in disc radii.
        noise_levels: The initial estimates of the position noise, in disc radii.
        objects: A key of `OBJECT_HYPOTHESES`.

    Returns:
        A `POSTERIOR` for each frame, with `parameters` in radii per second, which is NaN until both
        entities have been visible. Then the result of `diagnose_misfits` for each clip.
    """
    if (room := clips.room) is None:
        raise InputError(
            "planner needs clips.room, in disc radii, got None; set room= or --room to paper"
            " or to a room file."
        )
    if (counts := clips.n_entities[clips.n_entities != 2]).size:
        raise InputError(f"planner needs two entities in each clip, got {counts[0]}.")
    walls, max_noise = build_walls(room), MAX_NOISE_FACTOR * max(noise_levels)
    by_frame, reasons = [np.empty(0, POSTERIOR)], [np.empty(0, object)]
    batch_indices = clips.frame_offsets // _BATCH_FRAME_COUNT
    for index in np.unique(batch_indices):
        batch = clips[batch_indices == index]
        steps = build_steps(batch, walls)
        posteriors = compute_posteriors(steps, room, walls, noise_levels, objects)
        tick_seconds = steps.tick_seconds.repeat(steps.counts)
        posteriors["parameters"] /= tick_seconds[:, None, None]
        posteriors["paper_probability"] *= np.isclose(tick_seconds, TICK, rtol=0.01)
        by_frame.append(np.append(posteriors, _NO_POSTERIOR)[steps.latest_indices])
        final = by_frame[-1][batch.frame_offsets + batch.n_frames - 1]
        reasons.append(diagnose_misfits(batch, steps, room, walls, final, max_noise))
    return np.concat(by_frame), np.concat(reasons)


def compute_class_probabilities(posteriors: Array) -> FloatArray:
    """Return the probabilities of `CLASS_COLUMNS`, of shape (n, 3), from n of `POSTERIOR`."""
    pairs = posteriors["goal_pairs"]
    one_agent = pairs[:, 0, 1:].sum(axis=1) + pairs[:, 1:, 0].sum(axis=1)
    classes: FloatArray = np.column_stack(
        [pairs[:, 1:, 1:].sum(axis=(1, 2)), one_agent, pairs[:, 0, 0]]
    )
    return classes.clip(0, 1)  # a sum can round to above 1


def _compute_goal_probabilities(posteriors: Array) -> FloatArray:
    """Return shape (2 n, goals): a row for each entity in each of n of `POSTERIOR`."""
    pairs = posteriors["goal_pairs"]
    goals: FloatArray = np.stack([pairs.sum(axis=2), pairs.sum(axis=1)], axis=1)
    return goals.reshape(-1, len(GOALS)).clip(0, 1)


def _build_goal_columns(posteriors: Array) -> dict[str, Array]:
    goals = _compute_goal_probabilities(posteriors)
    labels = np.array(GOALS, object)[np.where(goals[:, 0] > 0.5, 0, 1 + goals[:, 1:].argmax(1))]
    labels[np.isnan(goals[:, 0])] = None
    columns = {f"p_{name}": goals[:, index] for index, name in enumerate(GOALS[1:], 1)}
    return {"p_agent": 1 - goals[:, 0], "goal": labels, **columns}


def _build_estimate_columns(final: Array) -> dict[str, Array]:
    p_agent = 1 - _compute_goal_probabilities(final)[:, :1]
    push, max_speed = (final["parameters"].reshape(-1, 2) * (p_agent >= 0.5) / p_agent.clip(0.5)).T
    animacy, noise = np.minimum(final["animacy"].ravel(), 1), final["noise"].repeat(2)
    return {"animacy": animacy, "push": push, "max_speed": max_speed, "noise": noise}
