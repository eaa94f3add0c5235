"""Recover regular clocks from rounded timestamps, and estimate frame rates."""

from collections.abc import Iterator
from itertools import chain

import numpy as np

from hs_envs.clips.rates import STEP_TOLERANCES
from hs_envs.clips.schema import MAX_PLAUSIBLE_FPS, MIN_PLAUSIBLE_FPS
from hs_envs.common import ragged
from hs_envs.common.errors import InputError
from hs_envs.common.typing import BoolArray, FloatArray, IndexArray

TIME_TOLERANCE = 5e-7  # seconds: twice the spacing of float64 at a Unix timestamp
_RESOLUTIONS = (1.0, 0.1, 0.01, 1e-3, 1e-4, 1e-5, 1e-6)
_VIDEO_RATES = np.array([[24, 30, 60, 75, 90, 120, 144, 240]]).T / [1, 1.001]  # 1.001 for NTSC
_MIN_RESOLUTION_SAMPLES = 10
_MIN_SEGMENT_LENGTH = 6  # samples: fewer can fit a regular clock by chance
_MAX_DROP_FRACTION = 0.3  # of intervals that may span dropped frames
_MAX_REPEAT_FRACTION = 0.1  # of frames that have the previous frame's timestamp


def find_resolutions(times: FloatArray, counts: IndexArray) -> FloatArray:
    """Return the power of ten, in seconds, to which each sequence was rounded, or 0 if none.

    Args:
        times: Ascending sequences of seconds, concatenated.
        counts: The length of each sequence, which is at least 1.
    """
    offsets, magnitudes = ragged.compute_offsets(counts), np.abs(times)
    # A fixed number of significant digits leaves the largest values with the coarsest resolution.
    is_used = magnitudes >= np.repeat(np.maximum.reduceat(magnitudes, offsets) / 2, counts)
    is_used |= np.repeat(np.add.reduceat(is_used, offsets) < _MIN_RESOLUTION_SAMPLES, counts)
    counts, values = np.add.reduceat(is_used, offsets), times[is_used]
    offsets = ragged.compute_offsets(counts)
    elapsed, resolutions = values - np.repeat(values[offsets], counts), np.zeros(len(counts))
    for resolution in _RESOLUTIONS:
        errors = np.abs(elapsed - np.rint(elapsed / resolution) * resolution)
        fits = np.maximum.reduceat(errors, offsets) <= min(TIME_TOLERANCE, resolution / 100)
        resolutions[fits & (resolutions == 0)] = resolution
        if resolutions.all():
            break
    return resolutions


def restore_regular_times(
    times: FloatArray, counts: IndexArray, resolutions: FloatArray, frames: IndexArray | None = None
) -> tuple[FloatArray, BoolArray]:
    """Replace each sequence that is a rounded regular clock with that clock's exact times.

    Args:
        times: Ascending sequences of seconds, concatenated.
        counts: The length of each sequence.
        resolutions: Each sequence's, from `find_resolutions`.
        frames: The frame number of each time, if known.

    Returns:
        The times, and for each sequence whether it is regular.
    """
    sequence = ragged.compute_segment_ids(counts)
    ticks = ragged.compute_local_indices(counts) if frames is None else frames
    steps = np.diff(times) / np.where(sequence[1:] == sequence[:-1], np.diff(ticks), np.nan)
    is_uneven = np.abs(np.diff(steps)) > resolutions[sequence[2:]] / 10
    is_regular = np.bincount(sequence[2:][is_uneven], minlength=len(counts)) == 0
    restored, offsets = times.copy(), ragged.compute_offsets(counts)
    fits: dict[bytes, FloatArray | None] = {}  # the clips of one experiment often share their times
    for index in np.flatnonzero(~is_regular & (counts >= _MIN_SEGMENT_LENGTH) & (resolutions > 0)):
        rows = slice(offsets[index], offsets[index] + counts[index])
        resolution = resolutions[index]
        key = times[rows].tobytes() + ticks[rows].tobytes() + resolution.tobytes()
        if key not in fits:
            fits[key] = _fit_clock(times[rows], ticks[rows], resolution, frames is None)
        if fits[key] is not None:
            restored[rows], is_regular[index] = fits[key], True
    return restored, is_regular


def _fit_clock(
    times: FloatArray, ticks: IndexArray, resolution: float, allow_dropped_frames: bool
) -> FloatArray | None:
    """Fit one rate, with one offset for each segment between pauses, or return None."""
    steps, tick_steps = np.diff(times), np.diff(ticks)
    median = np.quantile(steps / tick_steps, 0.5, method="lower")
    deviations = np.abs(steps - median * tick_steps)
    is_break = deviations > 1.01 * resolution
    rounded_count = ((deviations > resolution / 2) & ~is_break).sum()
    if steps.min() < 0 or resolution > 0.05 * (times[-1] - times[0]):
        return None
    # At a step near the resolution, a few long steps are dropped frames and not rounding.
    if np.median(steps) < 2.5 * resolution and rounded_count < 3:
        return None
    no_breaks = np.zeros_like(is_break)
    hypotheses = [(tick_steps, no_breaks)]
    if is_break.any() and not is_break.all():
        if allow_dropped_frames and is_break.mean() < _MAX_DROP_FRACTION:
            multiples = np.where(is_break, np.rint(steps / steps[~is_break].mean()), 1)
            hypotheses.append((np.maximum(multiples, 1).astype(np.int64), no_breaks))
        if _MIN_SEGMENT_LENGTH * (is_break.sum() + 1) <= len(times):
            hypotheses.append((tick_steps, is_break))
    if allow_dropped_frames:  # subsampling often adds the last frame
        hypotheses.append((tick_steps, np.append(no_breaks[1:], True)))
    fits: Iterator[FloatArray | None] = (_fit_segments(times, *h, resolution) for h in hypotheses)
    if allow_dropped_frames:
        fits = chain(fits, _fit_video_rates(times, resolution))
    return next((fit for fit in fits if fit is not None and (np.diff(fit) > 0).all()), None)


def _fit_video_rates(times: FloatArray, resolution: float) -> Iterator[FloatArray]:
    """Yield exact times for each video rate at which `times` are rounded frame times."""
    elapsed = times - times[0]
    for rate in _VIDEO_RATES.flat:
        # A random time is within rounding error of a frame with probability `rate * resolution`.
        if rate * resolution < 0.7 and (rate * resolution) ** (len(times) - 1) < 1e-6:
            phase = np.angle(np.exp(2j * np.pi * rate * elapsed[:100]).sum()) / (2 * np.pi)
            exact = np.rint(rate * elapsed - phase) / rate
            low, high = (elapsed - exact).min(), (elapsed - exact).max()
            if high - low < resolution / 2:
                return  # rounding errors would fill their range, so these times are exact
            if high - low <= 1.001 * resolution:
                yield times[0] + exact + (low + high) / 2 * (times[0] != 0)


def _fit_segments(
    times: FloatArray, tick_steps: IndexArray, is_break: BoolArray, resolution: float
) -> FloatArray | None:
    ticks, elapsed = np.append(0, np.cumsum(tick_steps)), times - times[0]
    segment = np.append(0, np.cumsum(is_break))
    offsets = np.flatnonzero(np.append(True, is_break))
    centred = ticks - ragged.compute_group_means(segment, ticks, len(offsets))[segment]
    if not (covariance := centred @ elapsed) > 0:
        return None
    for rate, tolerance in _list_candidate_rates(centred @ centred / covariance):
        residuals = elapsed - ticks / rate
        low, high = np.minimum.reduceat(residuals, offsets), np.maximum.reduceat(residuals, offsets)
        if (high - low).max() <= tolerance * resolution:
            shifts = (low + high) / 2
            if times[0] == 0:
                shifts[0] = 0
            return np.asarray(times[0] + shifts[segment] + ticks / rate)
    return None


def _list_candidate_rates(estimate: float) -> Iterator[tuple[float, float]]:
    """Yield (rate, tolerance), round rates first. The tolerance is a multiple of the resolution."""
    for rate in round(estimate), round(estimate * 1.001) / 1.001, round(estimate, 1):
        if abs(rate - estimate) < 0.01 * estimate:
            yield rate, 1.001
    yield estimate, 1.3  # least squares does not minimise the range


def estimate_rate(steps: FloatArray, clip: IndexArray, clip_count: int) -> float:
    """Return the typical samples per second, given intervals in seconds and their clips' indices.

    Pauses are ignored. Where clips differ in rate, the median interval selects the rate.
    """
    if (steps == 0).sum() > _MAX_REPEAT_FRACTION * len(steps):
        raise InputError("Its times are too coarse to distinguish its frames; give fps (--fps).")
    clip, steps = clip[steps > 0], steps[steps > 0]
    if not len(steps):
        raise InputError("Its times never advance, so its frame rate is unknown; give fps (--fps).")
    if np.ptp(steps) < 1e-6 * steps[0]:
        return float(f"{1 / steps.mean():.6g}")
    median = np.quantile(steps, 0.5, method="lower")
    clip_medians = ragged.compute_group_quantiles(clip, steps, clip_count, 0.5)
    deviations = np.abs(steps / clip_medians[clip] - 1)
    for tolerance, min_fraction in STEP_TOLERANCES:
        if (deviations <= tolerance).mean() >= min_fraction:
            break
    return float(f"{1 / steps[np.abs(steps / median - 1) <= tolerance].mean():.6g}")


def validate_rate(sample_rate: float, frame_rate: float) -> None:
    """Reject rates that suggest a time column in another unit than seconds.

    `frame_rate` is the rate at which frame numbers count, which subsampling does not reduce.
    """
    if max(sample_rate, frame_rate) < MIN_PLAUSIBLE_FPS or sample_rate > MAX_PLAUSIBLE_FPS:
        raise InputError(
            f"Its time column has no unit, and as seconds it gives {sample_rate:.3g} frames a"
            " second; give the unit with time_unit (--time-unit), such as ms or s."
        )
