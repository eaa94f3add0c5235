"""Computes observers' scores for each frame of a set of clips."""

from collections.abc import Iterable

import numpy as np
import pandas as pd

from hs_envs import Clips
from hs_envs.common.ragged import compute_local_indices
from hs_envs.common.validation import as_tuple, validate_float
from hs_lab.regressors.events import TIMING_COLUMNS, align_to_events
from hs_lab.stimuli.scoring import load_observers
from hs_lab.video.transforms import slice_frames
from hs_observers import SupportsObserve

DEFAULT_WINDOW = 1.5  # seconds
_BATCH_SAMPLES = 1_000_000


def compute_frame_scores(
    clips: Clips,
    observers: Iterable[str],
    window: float | None = None,
    events: pd.DataFrame | None = None,
) -> pd.DataFrame:
    """Score each frame of `clips`.

    Args:
        clips: The stimuli.
        observers: Observer names, files or `module:name` references.
        window: The length in seconds of a sliding window that ends at each frame and is scored as
            a clip. An observer with no per-frame scores always gets one, by default of 1.5 s.
        events: A run, from `read_events`. Without it, each clip begins at 0.

    Returns:
        A row for each frame shown, with `onset` and `duration` in seconds, `clip`, `frame`, and
        the scores, named `observer.score`.
    """
    if events is not None:
        clips = clips[np.isin(clips.names, events["clip"])]
    elapsed, last_frames = clips.elapsed_times, clips.frame_offsets + clips.n_frames - 1
    durations = np.diff(elapsed, append=0)
    durations[last_frames] = np.where(clips.n_frames > 1, durations[last_frames - 1], 1 / clips.fps)
    timing = (elapsed, durations, clips.names[clips.clip_index_per_frame], clips.frames)
    parts = [pd.DataFrame(dict(zip(TIMING_COLUMNS, timing, strict=True)))]
    for name, observer in load_observers(as_tuple(observers)).items():
        scores = pd.DataFrame()
        if window is None:
            scores = observer.observe(clips).per_frame.drop(columns=["clip", "frame"])
        if scores.columns.empty:
            scores = _score_windows(clips, observer, DEFAULT_WINDOW if window is None else window)
        parts.append(scores.select_dtypes("number").add_prefix(f"{name}."))
    table = pd.concat(parts, axis=1)
    return table if events is None else align_to_events(table, events)


def _score_windows(clips: Clips, observer: SupportsObserve, seconds: float) -> pd.DataFrame:
    ends, clip_indices = compute_local_indices(clips.n_frames) + 1, clips.clip_index_per_frame
    spans = validate_float("window", seconds, 0.01, 600) + 0.5 / clips.frame_rates[clip_indices]
    # Windows are measured in time, because clips may differ in rate. The offsets separate clips.
    times = clips.elapsed_times + clip_indices * (clips.elapsed_times.max() + 2 * spans.max())
    counts = np.maximum(np.arange(len(times)) + 1 - np.searchsorted(times, times - spans), 2)
    batch_size, tables = max(_BATCH_SAMPLES // int(counts.max() * clips.n_entities.max()), 1), []
    for start in range(0, len(ends), batch_size):
        batch = slice(start, start + batch_size)
        lengths = np.minimum(ends[batch], counts[batch])
        windows = slice_frames(clips, lengths, ends[batch] - lengths, clip_indices[batch])
        tables.append(observer.observe(windows).per_clip)
    return pd.concat(tables, ignore_index=True).drop(columns="clip")
