"""Invalid agents and agent files."""

import numpy as np
import pytest
import torch

import hs_agents
import hs_envs
from hs_envs import InputError


def test_incompatible_or_truncated_agent_is_rejected(tmp_path):
    weights = {"0.weight": np.ones((10, 14)), "0.bias": np.ones(10)}
    hs_agents.Agent(weights, {"role": "any"}).save(path := tmp_path / "a.safetensors")
    for policies, message in [
        ({"leaver": path}, r"shape \(14,\)"),
        ({"leaver": "blocker"}, "trained to block, but leaver_0's goal is leave"),
        ({"blocker": "object-blocker"}, "scenario block_object, not leave_block"),
    ]:
        with pytest.raises(InputError, match=message):
            hs_envs.record("leave_block", policies=policies)
    with pytest.raises(InputError, match=r"uint8 images of shape \(86, 86, 3\), got float64"):
        hs_agents.load("leaver-pixels")(np.zeros((2, 10)))
    path.write_bytes(path.read_bytes()[:-10])
    with pytest.raises(InputError, match="not a saved agent"):
        hs_agents.load(path)


def test_pickle_is_never_loaded(tmp_path):
    class CreatesFileWhenUnpickled:
        def __reduce__(self):
            return (tmp_path / "unpickled").touch, ()

    torch.save(CreatesFileWhenUnpickled(), tmp_path / "model.pt")
    with pytest.raises(InputError, match="not a saved agent"):
        hs_agents.load(tmp_path / "model.pt")
    assert not (tmp_path / "unpickled").exists()
