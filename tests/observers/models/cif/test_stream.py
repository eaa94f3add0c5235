import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose

from .support import MODELS, make_irregular_clip, score_frames


@pytest.mark.parametrize("name", MODELS)
@settings(max_examples=10)
@given(seed=st.integers(0, 999))
def test_stream_matches_batch_scores(name, seed):
    clips, model = make_irregular_clip(seed), MODELS[name]
    stream, means = model.stream(clips.scale), []
    for time, positions in zip(clips.times, clips[0].positions, strict=True):
        visible = {index: point for index, point in enumerate(positions) if not np.isnan(point[0])}
        scores = stream.update(time, visible)
        means.append(np.mean([*scores.values()]) if scores else np.nan)
    assert np.isfinite(means).sum() > 10
    assert_allclose(means, score_frames(model, clips), atol=1e-9)
