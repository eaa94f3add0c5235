"""The centroid of an animal's body parts."""

import numpy as np
import pytest

from hs_envs import load_clips
from hs_envs.clips.io.poses.centroids import estimate_centroids

NAN = np.nan


def compute_shared_part_speed(points):
    """Return the mean step of the parts visible in consecutive frames of (frames, parts)."""
    return abs(np.ma.masked_invalid(np.diff(points, axis=0)).mean(axis=1)).mean()


def generate_body(rng, part_count):
    body = rng.normal(0, 15, part_count) + 1j * rng.normal(0, 15, part_count)
    return body - body.mean()


@pytest.mark.parametrize("seed", range(20))
def test_centroid_of_translating_body_is_exact_under_dropout(seed):
    rng = np.random.default_rng(seed)
    path = (rng.normal(size=200) + 1j * rng.normal(size=200)).cumsum()
    points = path[:, None] + generate_body(rng, rng.integers(2, 9))
    is_hidden = rng.random(points.shape) < rng.uniform(0.1, 0.6)
    is_hidden[100:, 0], is_hidden[50] = True, False
    points[is_hidden] = NAN
    centroids = estimate_centroids(np.arange(200.0), points)
    assert (np.isnan(centroids) == is_hidden.all(axis=1)).all()
    assert np.nanmax(abs(centroids - path)) < 1e-8


@pytest.mark.parametrize("occlusion", ["random", "one side"])
@pytest.mark.parametrize("seed", range(3))
def test_centroid_of_turning_body_keeps_speed_and_does_not_drift(seed, occlusion):
    rng, frames = np.random.default_rng(seed), np.arange(20_000.0)
    body, path = generate_body(rng, 8), 150 * np.exp(0.02j * frames)
    offsets = np.exp(0.05j * frames)[:, None] * body
    points = path[:, None] + offsets + rng.normal(0, 0.3, (*offsets.shape, 2)) @ [1, 1j]
    points[rng.random(points.shape) < 0.3 if occlusion == "random" else offsets.imag < 0] = NAN
    centroids = estimate_centroids(frames, points)
    speed = np.nanmean(abs(np.diff(centroids)))
    assert speed == pytest.approx(compute_shared_part_speed(points), rel=0.04)
    assert np.nanmax(abs(centroids - path)) < abs(body).max()
    assert (
        np.nanmedian(abs(centroids - path))
        < (0.1 if occlusion == "random" else 0.4) * abs(body).max()
    )


def test_resting_animal_stays_still_after_it_turns_and_loses_a_part():
    angles = np.minimum(np.arange(600) / 50, np.pi)
    points = np.exp(1j * angles)[:, None] * [-20, 5, 15]
    points[300:, 0] = NAN
    assert abs(estimate_centroids(np.arange(600.0), points)).max() < 0.05


@pytest.mark.parametrize(("name", "header_count"), [("table", 3), ("table_madlc", 4)])
def test_real_deeplabcut_speeds_match_shared_parts(data, name, header_count):
    path = data / f"tracker_exports/deeplabcut/testDLC_csv_{name}.csv"
    values = np.loadtxt(path, delimiter=",", skiprows=header_count)[:, 1:]
    values = values.reshape(len(values), -1, 14, 3)
    points = np.where(values[..., 2] >= 0.6, values[..., :2] @ [1, 1j], NAN)
    centroids = load_clips(path, 30)[0].positions @ [1, 1j]
    for animal, centroid in zip(points.swapaxes(0, 1), centroids.T, strict=True):
        speed = np.nanmean(abs(np.diff(centroid)))
        assert speed == pytest.approx(compute_shared_part_speed(animal), rel=0.03)
        assert np.nanmedian(abs(centroid - np.ma.masked_invalid(animal).mean(1).filled(NAN))) < 10


def test_change_to_parts_never_seen_together_is_a_gap():
    points = np.array([[0, NAN], [1, NAN], [NAN, 52], [NAN, 53], [NAN, 54]], complex)
    steps = np.diff(estimate_centroids(np.arange(5.0), points)).real
    np.testing.assert_allclose(steps, [1, NAN, NAN, 1])
