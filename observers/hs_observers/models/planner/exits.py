"""The distance to a room's exits, and the evidence that an exit gives about a goal.

Points are complex numbers in this module. Distances are in disc radii.
"""

import numpy as np

from hs_envs.common import ragged
from hs_envs.common.typing import Array, BoolArray, FloatArray
from hs_envs.scenarios.room import Room
from hs_observers.models.planner.steps import Steps

# The likelihood of each event under the goals none, leave, block and wander.
_EVENT_LIKELIHOODS = np.array(
    [
        [1, 1, 0.02, 0.02],  # the entity exits, which is unlikely for the goals block and wander
        [1, 0.1, 1, 1],  # the clip continues afterward, although a leaver's exit ends an episode
        [1, 0.03, 1, 1],  # the entity re-enters
    ]
)
# A disc has left at an exit distance of −1.5. These two thresholds allow for noise.
_PROBABLE_EXIT, _CERTAIN_EXIT = -1.4, -1.7


class ExitField:
    """The distance that a disc must travel to leave a room, as a function of its position."""

    def __init__(self, room: Room) -> None:
        edges = [edge for edge in room.edges if edge in room.doors or edge[::-1] in room.doors]
        starts, ends = np.reshape(edges, (-1, 2, 2)).swapaxes(0, 1) @ np.array([1, 1j])
        normals = -1j * room.winding * (ends - starts) / np.abs(ends - starts)  # pointing outward
        self._doors = [*zip((starts + ends) / 2, np.abs(ends - starts) / 2, normals, strict=True)]

    def find_nearest_exit(self, points: Array) -> tuple[FloatArray, Array]:
        """Find the nearest door for `points` of any shape.

        Returns:
            The path length around the door's ends, which is negative outside and 0 if there is no
            door. Then the doorway: the point one radius inside the door's centre.
        """
        min_distances, doorways = np.full(points.shape, np.inf), points
        for centre, half_width, normal in self._doors:
            local = (points - centre) / normal
            lateral = np.maximum(np.abs(local.imag) - max(half_width - 1, 0), 0)
            outward = local.real + 0.5
            distances = np.hypot(np.minimum(outward, 0), lateral)
            distances -= np.maximum(outward, 0) * (lateral < 0.5)
            doorways = np.where(distances < min_distances, centre - normal, doorways)
            min_distances = np.minimum(distances, min_distances)
        return np.where(np.isinf(min_distances), 0, min_distances), doorways

    def compute_descent_direction(self, points: Array) -> Array:
        """Return the unit vectors along which the exit distance decreases fastest."""
        offsets = np.array([1, -1, 1j, -1j]).reshape(-1, *[1] * points.ndim) / 2
        east, west, north, south = self.find_nearest_exit(points + offsets)[0]
        negative_gradient: Array = west - east + 1j * (south - north)
        return negative_gradient / (np.abs(negative_gradient) + 1e-9)


def compute_event_factors(exits: ExitField, steps: Steps) -> FloatArray:
    """Return the likelihood of each step's exit events, of shape (steps, 2 entities, goals).

    Each event counts once for each entity of a clip.
    """
    distances = exits.find_nearest_exit(steps.records["position"])[0]
    first_steps = ragged.compute_offsets(steps.counts).repeat(steps.counts)

    def find_earlier_events(is_event: BoolArray) -> BoolArray:
        counts = np.cumsum(is_event, axis=0) - is_event
        has_occurred: BoolArray = counts > counts[first_steps]
        return has_occurred

    is_outside = distances < _PROBABLE_EXIT
    is_back = find_earlier_events(is_outside) & (distances > 0)
    events = is_outside, find_earlier_events(distances < _CERTAIN_EXIT), is_back
    is_first = np.stack([event & ~find_earlier_events(event) for event in events], axis=-1)
    factors: FloatArray = np.where(is_first[..., None], _EVENT_LIKELIHOODS, 1).prod(axis=-2)
    return factors
