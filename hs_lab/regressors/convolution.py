"""Convolves scores with the canonical haemodynamic response function."""

import logging
import math

import numpy as np
import pandas as pd
from scipy.stats import gamma

from hs_envs import InputError
from hs_envs.common.typing import FloatArray
from hs_envs.common.validation import validate_float, validate_int
from hs_lab.regressors.events import TIMING_COLUMNS

MAX_SCANS = 1_000_000
_RESPONSE_DURATION = 32.0  # seconds
_IMPULSE_AREA = 1.0  # seconds


def _compute_responses(delays: FloatArray, durations: FloatArray) -> FloatArray:
    """Return the canonical double-gamma response to boxcars, scaled to a steady state of 1.

    Args:
        delays: Seconds since each boxcar's onset.
        durations: Seconds. A duration of 0 is an impulse.
    """
    bounds = np.stack([delays, delays - durations])
    from_onset, from_offset = gamma.cdf(bounds, 6) - gamma.cdf(bounds, 16) / 6
    responses = from_onset - from_offset
    if (is_impulse := durations == 0).any():
        delays = delays[is_impulse]
        responses[is_impulse] = _IMPULSE_AREA * (gamma.pdf(delays, 6) - gamma.pdf(delays, 16) / 6)
    return np.asarray(responses * 6 / 5)


def _compute_amplitudes(frames: pd.DataFrame) -> pd.DataFrame:
    """Return each row's amplitude in the regressors `stimulus`, `unscored` and the scores."""
    scores = frames.drop(columns=TIMING_COLUMNS)
    has_value = scores.notna()
    if not has_value.to_numpy().any():
        raise InputError("No frame that the events show has a score.")
    if len(empty_columns := scores.columns[~has_value.any()]):
        logging.getLogger(__name__).info(
            f"Omitted {', '.join(empty_columns)}: no frame that the events show has a value."
        )
    weights = frames["duration"].replace(0, _IMPULSE_AREA)
    means = scores.mul(weights, axis=0).sum() / has_value.mul(weights, axis=0).sum()
    amplitudes = (scores - means).drop(columns=empty_columns).fillna(0)
    is_scored = has_value.any(axis=1).groupby(frames["clip"]).transform("any")
    if not is_scored.all():
        amplitudes.insert(0, "unscored", 1.0 - is_scored)
    amplitudes.insert(0, "stimulus", 1.0)
    return amplitudes


def convolve_scores(frames: pd.DataFrame, tr: float, scans: int | None = None) -> pd.DataFrame:
    """Convolve a run's scores with the haemodynamic response, and sample it at each scan.

    Args:
        frames: From `compute_frame_scores` with `events`.
        tr: The repetition time, in seconds.
        scans: The number of scans. By default they last until the response has decayed.

    Returns:
        A row for each `time` of 0, tr, 2 tr and so on. `stimulus` models that any clip is shown.
        Each score is centred on its mean over the run, which also fills its gaps. A score with no
        value at all is omitted. If some clips have no scores, `unscored` models those.

    Raises:
        InputError: If no frame has a score, or `tr` or `scans` is out of range.
    """
    tr = validate_float("tr", tr, 0.01, 100)
    frames = frames.sort_values("onset", kind="stable")
    onsets, durations = frames["onset"].to_numpy(), frames["duration"].to_numpy()
    latest_offsets = np.maximum.accumulate(onsets + durations)
    if scans is None:
        scans = math.ceil(min((latest_offsets[-1] + _RESPONSE_DURATION) / tr, 2**53))
    times = tr * np.arange(validate_int("scans", scans, 1, MAX_SCANS))
    amplitudes = _compute_amplitudes(frames)
    starts = np.searchsorted(latest_offsets, times - 1.5 * _RESPONSE_DURATION)
    values, rows = amplitudes.to_numpy(), []
    for time, start, stop in zip(times, starts, np.searchsorted(onsets, times), strict=True):
        recent = slice(start, stop)
        rows.append(_compute_responses(time - onsets[recent], durations[recent]) @ values[recent])
    return pd.DataFrame(rows, columns=amplitudes.columns).assign(time=times)[["time", *amplitudes]]
