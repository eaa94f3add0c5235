"""A change of the unit of length, which applies to every quantity that has one."""

from dataclasses import replace

import numpy as np
from numpy.typing import ArrayLike

from hs_envs.clips.base import BaseClips


def divide_lengths[C: BaseClips](clips: C, divisors: ArrayLike, origins: ArrayLike = 0) -> C:
    """Map each position to `(position - origin) / divisor`. The rooms do not change.

    Args:
        clips: Their radii, scales, headings and velocities are converted too.
        divisors: Broadcasts to shape (clips, 2), for x and y. A clip's two have the same absolute
            value. That of x is positive, and a negative one for y reverses its direction.
        origins: Broadcasts to shape (clips, 2), in the old unit.
    """
    divisors, origins = (np.broadcast_to(a, (len(clips), 2)) for a in (divisors, origins))
    by_sample = np.repeat(divisors, clips.n_samples, axis=0)
    radii, headings, velocities = clips.radii, clips.headings, clips.velocities
    return replace(
        clips,
        positions=(clips.positions - np.repeat(origins, clips.n_samples, axis=0)) / by_sample,
        scales=clips.scales / divisors[:, 0],
        radii=None if radii is None else radii / np.repeat(divisors[:, 0], clips.n_entities),
        headings=None if headings is None else headings * np.sign(by_sample[:, 1]),
        velocities=None if velocities is None else (velocities / by_sample).astype(np.float32),
    )
