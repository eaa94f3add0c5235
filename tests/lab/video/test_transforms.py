"""The control conditions and the dot display."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from hs_envs import PAPER_ROOM, Clips, record
from hs_lab import stimuli

random_clips = st.lists(
    st.tuples(st.integers(1, 9), st.integers(1, 3)), min_size=1, max_size=4
).map(
    lambda shapes: Clips.from_arrays(
        [np.random.default_rng(shape).normal(size=(*shape, 2)) for shape in shapes],
        10,
        room="paper",
    )
)


def test_swap_in_a_room_uses_untranslated_trajectory_of_another_clip():
    clips = record("leave_block", 200)
    swapped = stimuli.swap(clips)
    for clip, donor in zip(swapped, swapped.facts["donor"], strict=True):
        n = len(clip.frames)
        assert donor != clip.name
        assert (clip.positions[:, 0] == clips[clip.name].positions[:n, 0]).all()
        assert (clip.positions[:, 1] == clips[donor].positions[:n, 1]).all()


@given(random_clips)
def test_reverse_and_mirror_are_involutions(clips):
    for control in stimuli.reverse, stimuli.mirror:
        restored = control(control(clips))
        assert (restored.positions == clips.positions).all()
        assert restored.times == pytest.approx(clips.times)
        assert restored.room == PAPER_ROOM


@given(random_clips)
def test_as_dots_centres_first_frame_and_averages_five_frames(clips):
    for clip, dots in zip(clips, stimuli.as_dots(clips), strict=True):
        centred = clip.positions - clip.positions[0].mean(axis=0)
        for frame in range(n := len(centred)):
            radius = min(frame, n - 1 - frame, 2)
            expected = centred[frame - radius : frame + radius + 1].mean(axis=0)
            assert dots.positions[frame] == pytest.approx(expected)
