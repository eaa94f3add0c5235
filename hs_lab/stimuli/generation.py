"""Generates the clips of a design."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from hs_envs import Clips
from hs_envs.common.errors import InputError, add_error_context
from hs_envs.common.typing import PathLike
from hs_envs.common.validation import validate_int
from hs_envs.scenarios.scenario import FPS
from hs_envs.simulation.paper_protocol import compute_mean_speed, find_speed_factor
from hs_lab.stimuli.condition import MAX_CLIPS
from hs_lab.stimuli.design import Design, load_design
from hs_lab.stimuli.matching import compute_motion_measures, make_matching_error, select_matches
from hs_lab.stimuli.sources import ClipSource, FileSource, RolloutSource, present_clips
from hs_lab.stimuli.stimulus_set import ClipGroup, StimulusSet
from hs_lab.video.rendering import MAX_FRAMES

_CANDIDATES_PER_CLIP = (4, 16, 64, 256)  # in successive attempts at matching
_MIN_POOL_CLIPS = 20  # the lower bound on the clip count that determines a pool's size
_MAX_POOL_SAMPLES = 30_000_000  # in the candidates of all conditions
SPEED_ITERATION_COUNT = 8  # for `find_speed_factor`


def make(
    design: Design | PathLike | Mapping[str, Any],
    progress_callback: Callable[[float], object] = lambda fraction: None,
) -> StimulusSet:
    """Generate a stimulus set. The same design and seed give the same set.

    Args:
        design: A `Design`, a TOML file, or a mapping with the keys of such a file.
        progress_callback: Called with the fraction of conditions that are recorded.

    Returns:
        The clips and their tables. `StimulusSet.save` renders the videos.

    Raises:
        InputError: If the design is invalid or its constraints can't be satisfied.
    """
    design = load_design(design)
    sources = create_sources(design)
    validate_counts({source.condition.name: source.count for source in sources}, design.sets)
    frame_count = sum(
        source.count * (source.condition.seconds or [0])[-1] * (source.condition.fps or FPS)
        for source in sources
    )
    validate_int("The total number of frames", round(frame_count), 0, MAX_FRAMES)
    selected = []
    for source in sources:
        selected.append(source.take_clips(source.count))
        progress_callback(len(selected) / len(sources))
    if design.match and len(sources) > 1:
        selected = _select_matched_clips(design, match_object_speeds(design, sources))
    pairs = zip(sources, selected, strict=True)
    groups = [ClipGroup(source.condition, clips, source.episode_seed) for source, clips in pairs]
    return StimulusSet.from_groups(groups, design)


def create_sources(design: Design) -> list[ClipSource]:
    """Return the source of each condition's clips."""
    sources: list[ClipSource] = []
    for condition in design.conditions:
        with add_error_context(f"Condition {condition.name}"):
            source_type = RolloutSource if condition.clips is None else FileSource
            sources.append(source_type(condition, design.seed))
    return sources


def validate_counts(counts: Mapping[str, int], sets: int) -> None:
    """Check the total number of clips, and that each condition's count is a multiple of `sets`."""
    validate_int("The total number of clips", sum(counts.values()), 1, MAX_CLIPS)
    for name, count in counts.items():
        if count % sets:
            raise InputError(f"The {count} clips of {name} are not divisible into {sets} sets.")


def match_object_speeds(design: Design, sources: Sequence[ClipSource]) -> list[ClipSource]:
    """If the design matches speed, rescale the start speeds of conditions that have no agent.

    The target is the mean speed of the other conditions or, if there are none, of all conditions.
    """
    if "speed" not in design.match:
        return list(sources)
    scalable = [s for s in sources if isinstance(s, RolloutSource) and s.has_scalable_speeds]
    references = [source for source in sources if source not in scalable] or sources
    speed = float(np.mean([_compute_source_speed(source) for source in references]))
    scaled: dict[ClipSource, ClipSource] = {s: _scale_to_speed(s, speed) for s in scalable if speed}
    return [scaled.get(source, source) for source in sources]


def _scale_to_speed(source: RolloutSource, speed: float) -> RolloutSource:
    """Scale the start speeds of `source` so that its mean speed is `speed` (Shu et al. 2019)."""

    def compute_speed(factor: float) -> float:
        return _compute_source_speed(source.scale_start_speeds(factor))

    return source.scale_start_speeds(find_speed_factor(speed, compute_speed, SPEED_ITERATION_COUNT))


def _compute_source_speed(source: ClipSource) -> float:
    return compute_mean_speed(present_clips(source.take_clips(source.count), source.condition))


def _select_matched_clips(design: Design, sources: Sequence[ClipSource]) -> list[Clips]:
    counts, measures, tolerance = [s.count for s in sources], design.match, design.tolerance
    samples_per_match = sum(source.take_clips(source.count).n_samples.mean() for source in sources)
    max_size = max(int(_MAX_POOL_SAMPLES / samples_per_match), 2 * max(counts))
    sizes = {min(ratio * max(*counts, _MIN_POOL_CLIPS), max_size) for ratio in _CANDIDATES_PER_CLIP}
    for size in sorted(sizes):
        pools = [source.take_clips(size) for source in sources]
        shown = map(present_clips, pools, (source.condition for source in sources), strict=True)
        values = [compute_motion_measures(clips, measures) for clips in shown]
        if selected := select_matches(values, counts, measures, tolerance):
            return [pool[rows] for pool, rows in zip(pools, selected, strict=True)]
    names = [source.condition.name for source in sources]
    raise make_matching_error(dict(zip(names, values, strict=True)), measures, tolerance)
