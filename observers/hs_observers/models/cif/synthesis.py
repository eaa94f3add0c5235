"""Synthesises clips from fitted fields (Eq. B4 and B5, and the paper's Experiment 2).

Applied literally, those equations give noisy trajectories that diverge. So each field is made
contractive, the next field is drawn given the partner's position, both entities have inertia, and
the pair steers back toward the origin.
"""

import math

import numpy as np
from scipy.interpolate import BSpline

from hs_envs.clips.base import validate_sample_count
from hs_envs.clips.dataset import Clips
from hs_envs.common.typing import FloatArray, IndexArray
from hs_envs.common.validation import validate_int, validate_positive
from hs_observers.models.cif.chain import Chain
from hs_observers.models.cif.fields import Gaussians, compress_motion, expand_motion
from hs_observers.models.cif.motion import rotate_to_world
from hs_observers.pairing import swap_tracks

# Times are in steps, and lengths are in units of the distance typically covered in one step.
_MIN_CONTRACTION_RATE, _MAX_CONTRACTION_RATE = 0.12, 0.5
_NOISE_CORRELATION = 0.85
_NOISE_SCALE = 0.5  # of a field's residual standard deviation, most of which is measurement noise
_VELOCITY_DECAY = 0.5
_TURN_CORRELATION, _TURN_STD = 0.8, 0.1  # radians per step
_ARENA_RADIUS = 15.0
_BURN_IN_STEPS = 15


def synthesize(
    fields: Gaussians,
    chain: Chain,
    step: float,
    n: int,
    seconds: float,
    interactive: bool,
    fps: float,
    seed: int,
) -> Clips:
    """Synthesise clips from a model's `fields_`, `chain_` and `step_`, as `sample` describes."""
    n, fps = validate_int("n", n, 1), validate_positive("fps", fps)
    seconds = validate_positive("seconds", seconds)
    validate_sample_count(2 * n * seconds * max(fps, 1 / step))
    rng = np.random.default_rng([validate_int("seed", seed, 0), interactive])
    step_count, pair_count = math.ceil(seconds / step) + 4, max(n, 2)
    paths = _simulate_pairs(fields, chain, step, pair_count, step_count, rng)
    paths -= paths[:, :1].mean(axis=2, keepdims=True)
    if not interactive:
        swapped, _, _ = swap_tracks(paths.reshape(-1, 2, 2), np.full(pair_count, step_count), rng)
        paths = swapped.reshape(paths.shape)
    # A cubic spline with the steps as its control points has a continuous acceleration.
    spline = BSpline((np.arange(step_count + 4) - 3) * step, paths[:n], 3, axis=1)
    positions = spline(np.arange(max(round(seconds * fps), 1)) / fps)
    prefix = "interactive" if interactive else "non-interactive"
    names, facts = [f"{prefix}-{index}" for index in range(n)], {"interacting": [interactive] * n}
    return Clips.from_arrays(positions, fps, names=names, facts=facts, scale=1.0)


def _sample_categorical(weights: FloatArray, rng: np.random.Generator) -> IndexArray:
    """Draw a column index for each row of unnormalised `weights`."""
    cumulative = np.cumsum(weights, axis=1)
    thresholds = rng.random((len(weights), 1)) * cumulative[:, -1:]
    return np.asarray((cumulative < thresholds).sum(axis=1))


def _compute_regressions(fields: Gaussians, step: float) -> tuple[FloatArray, FloatArray]:
    """Regress (ṽ, |v₁|) on x̃ in each field.

    Returns:
        The coefficients, of shape (fields, 3, 2), adjusted to be contractive, and the Cholesky
        factors of the residual covariances, of shape (fields, 3, 3).
    """
    cross_covariances = fields.covariances[:, 2:, :2]
    gains = cross_covariances @ np.linalg.inv(fields.covariances[:, :2, :2])
    factors = np.linalg.cholesky(fields.covariances[:, 2:, 2:] - gains @ cross_covariances.mT)
    symmetric = (gains[:, :2] + gains[:, :2].mT) / 2
    rates, axes = np.linalg.eigh(symmetric)
    rates = np.clip(rates, -_MAX_CONTRACTION_RATE / step, -_MIN_CONTRACTION_RATE / step)
    gains[:, :2] += axes * rates[:, None] @ axes.mT - symmetric
    return gains, factors


def _advance_ar1(
    values: FloatArray, correlation: float, std: float, rng: np.random.Generator
) -> FloatArray:
    """Return the next values of AR(1) processes with the stationary standard deviation `std`."""
    innovations = math.sqrt(1 - correlation**2) * std * rng.normal(size=values.shape)
    return correlation * values + innovations


def _simulate_pairs(
    fields: Gaussians, chain: Chain, step: float, n: int, step_count: int, rng: np.random.Generator
) -> FloatArray:
    """Return the positions of `n` interacting pairs, of shape (n, steps, 2 entities, 2)."""
    gains, factors = _compute_regressions(fields, step)
    field, age = _sample_categorical(np.tile(chain.start, (n, 1)), rng), np.zeros(n, np.int64)
    angle, turn_rate, noise = rng.uniform(0, math.tau, n), np.zeros(n), rng.normal(size=(n, 3))
    positions, velocities = np.zeros((2, n, 2, 2))
    positions[:, 1] = expand_motion(fields.means[field])[:, :2]
    paths = np.empty((n, _BURN_IN_STEPS + step_count, 2, 2))
    for index in range(paths.shape[1]):
        heading = np.column_stack([np.cos(angle), np.sin(angle)])
        relative = np.zeros((n, 5))
        # Mirroring the heading inverts the rotation, so this is x̃.
        relative[:, :2] = rotate_to_world(positions[:, 1] - positions[:, 0], heading * (-1, 1))
        offset = compress_motion(relative)[:, :2]
        log_densities, _ = fields.condition_on_position(offset)
        hazards = chain.hazards[field, np.minimum(age, chain.hazards.shape[1] - 1)]
        prior = hazards[:, None] * chain.transitions[field]
        prior[np.arange(n), field] += 1 - hazards
        posterior = prior * np.exp(log_densities - log_densities.max(axis=1, keepdims=True))
        next_field = _sample_categorical(posterior, rng)
        field, age = next_field, np.where(next_field == field, age + 1, 0)

        noise, z = _advance_ar1(noise, _NOISE_CORRELATION, 1.0, rng), fields.means[field]
        residual = _NOISE_SCALE * np.matvec(factors[field], noise)
        z[:, 2:] += np.matvec(gains[field], offset - z[:, :2]) + residual
        motion = expand_motion(z)
        reference = np.maximum(motion[:, 4:], 0) * heading
        targets = np.stack([reference, reference + rotate_to_world(motion[:, 2:4], heading)], 1)
        velocities = _VELOCITY_DECAY * velocities + (1 - _VELOCITY_DECAY) * targets
        paths[:, index] = positions = positions + step * velocities

        excess = np.clip(np.linalg.norm(positions[:, 0], axis=1) / (_ARENA_RADIUS * step) - 1, 0, 1)
        bearing = np.arctan2(-positions[:, 0, 1], -positions[:, 0, 0]) - angle  # of the origin
        turn_rate = _advance_ar1(turn_rate, _TURN_CORRELATION, _TURN_STD, rng)
        angle = angle + turn_rate + 0.1 * excess * ((bearing + math.pi) % math.tau - math.pi)
    return paths[:, _BURN_IN_STEPS:]
