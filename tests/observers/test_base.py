"""The observer interface."""

import pytest
from sklearn.exceptions import NotFittedError

from hs_envs import InputError, record
from hs_observers import Physics, Space
from hs_observers.base import Judgement, Observer


def test_judge_receives_anonymised_clips():
    class Spy(Observer):
        def judge(self, clips):
            assert (list(clips.facts), clips.actions, clips.rewards) == (["clip"], None, None)
            assert not any("block" in str(name) for name in [*clips.names, *clips.entities])
            return Judgement({"frames": clips.n_frames})

    assert Spy().observe(record("leave_block", 3)).per_clip["clip"][0] == "leave_block-0"


@pytest.mark.parametrize("observer_class", [Physics, Space])
def test_unfitted_observer_raises_scikit_learn_error(observer_class):
    with pytest.raises(NotFittedError, match="not fitted") as error:
        observer_class().observe(record("collision", 1))
    assert isinstance(error.value, InputError)
