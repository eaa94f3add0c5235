import numpy as np
import pytest

import hs_observers
from hs_envs import InputError
from hs_envs.common.serialization import load_model
from hs_observers.base import FORMAT_VERSION, WEIGHTS_DIRECTORY

from .support import MODELS, make_walking_pairs


@pytest.mark.parametrize("name", MODELS)
def test_dump_reproduces_keys_and_values_of_released_file(name):
    path = WEIGHTS_DIRECTORY / f"{name}-general.safetensors"
    expected_description, expected_arrays = load_model(path, "observer", FORMAT_VERSION)
    model = MODELS[name].general
    description, arrays = model.dump()
    assert description | {"kind": model.kind} == expected_description
    np.testing.assert_equal(arrays, expected_arrays)


def test_corrupt_file_is_rejected(tmp_path):
    model = hs_observers.CIF(np.int64(3)).fit(make_walking_pairs(10))
    model.save(path := tmp_path / "model.safetensors")
    path.write_bytes(path.read_bytes()[:-500] + bytes(500))
    with pytest.raises(InputError, match=r"corrupt"):
        hs_observers.load(path)
