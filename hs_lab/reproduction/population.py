"""The population of clips to which the space is fitted, so that it depends on no pair of agents."""

from collections.abc import Mapping
from dataclasses import replace
from itertools import product

import numpy as np

from hs_envs import Clips, load_scenario, record
from hs_envs.clips.base import NO_ROLLOUT_ARRAYS
from hs_envs.policies.loading import PolicySource
from hs_envs.simulation.paper_protocol import MIN_TICKS, OBJECT_PAIRS, scale_start_speeds

_ZOO_STYLES = ("", "-easy", "-medium", "-alt1", "-alt2", "-alt3")  # all are erratic
_SMOOTH_WEIGHT = 3  # of the scripted and the given agents, against 1 for each style of the zoo
_CLIPS_PER_CLASS = 4800
_LOW_ANIMACY_INTERVALS, _CLIPS_PER_LOW_ANIMACY = (2, 5, 10, 15), 400
_SPEED_FACTORS = (0.3, 0.5, 0.75, 1.0)  # of the object pairs, whose links have fixed periods
_NOISY_FRACTION, _MAX_NOISE = 1 / 3, 0.15  # disc radii


def sample_population(agents: Mapping[str, PolicySource], seed: int) -> Clips:
    """Record clips of the three classes, in many styles and at all levels of animacy.

    A third of the clips of two agents have less than full animacy. Those last at least 20 ticks,
    since a shorter one may show no push at all. A third of all clips get position noise.

    Args:
        agents: A `leaver`, `blocker` and `object-blocker`, which join the scripts and the zoo.
        seed: The random seed.

    Returns:
        4,800 clips of each class.
    """
    rng = np.random.default_rng(seed)
    seeds = iter(rng.integers(2**62, size=64).tolist())
    pools = {
        role: [(agents[role], _SMOOTH_WEIGHT), ("scripted", _SMOOTH_WEIGHT)]
        + [(f"{role}{style}-v0", 1) for style in _ZOO_STYLES]
        for role in ("leaver", "blocker")
    }
    parts = []
    for act_every in _LOW_ANIMACY_INTERVALS:
        count = 4 * _CLIPS_PER_LOW_ANIMACY
        clips = record("leave_block", count, next(seeds), policies=pools, act_every=act_every)
        parts.append(clips[clips.n_frames > MIN_TICKS][:_CLIPS_PER_LOW_ANIMACY])
    count = _CLIPS_PER_CLASS - sum(map(len, parts))
    parts.append(record("leave_block", count, next(seeds), policies=pools))
    blockers = {"blocker": [agents["object-blocker"], "scripted", "object-blocker-v0"]}
    parts.append(record("block_object", _CLIPS_PER_CLASS, next(seeds), policies=blockers))
    count = _CLIPS_PER_CLASS // (len(OBJECT_PAIRS) * len(_SPEED_FACTORS))
    for name, factor in product(OBJECT_PAIRS, _SPEED_FACTORS):
        parts.append(record(scale_start_speeds(load_scenario(name), factor), count, next(seeds)))
    clips = Clips.concat(parts)
    levels = rng.uniform(0, _MAX_NOISE, len(clips)) * (rng.random(len(clips)) < _NOISY_FRACTION)
    noise = np.repeat(levels, clips.n_samples)[:, None] * rng.normal(size=clips.positions.shape)
    facts = clips.facts.assign(noise=levels)
    return replace(clips, facts=facts, positions=clips.positions + noise, **NO_ROLLOUT_ARRAYS)
