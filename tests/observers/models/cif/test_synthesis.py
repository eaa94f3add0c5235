import numpy as np
import pytest

from hs_envs import Clips
from hs_observers import CIF

from .support import MODELS, compute_auc, make_walking_pairs


@pytest.fixture(scope="module")
def classifier():
    return CIF(5).fit(make_walking_pairs(40))


@pytest.mark.parametrize("name", MODELS)
def test_synthetic_clips_are_bounded_smooth_and_classifiable(name, classifier):
    samples = [MODELS[name].sample(40, 60, interactive=y, fps=30) for y in (True, False)]
    for clips in samples:
        paths = clips.padded()
        assert paths.shape == (40, 1800, 2, 2)
        assert np.abs(paths).max() < 25
        accelerations = np.diff(paths, 2, axis=1) * 30**2
        assert np.linalg.norm(accelerations, axis=-1).mean() < 2  # scales per second squared
        assert (accelerations[:, 1:] * accelerations[:, :-1]).sum() > 0.9 * (accelerations**2).sum()
    assert compute_auc(classifier, Clips.concat(samples)) > 0.9
