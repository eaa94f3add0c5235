"""The cross-validated fit of the model of a participant."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import hs_envs
from hs_envs import Clips, InputError
from hs_lab.reproduction.participant import fit_participant


def test_fit_recovers_rates_and_ignores_held_out_responses():
    names = ["collision", "rod", "spring", "block_object"]
    clips = Clips.concat(hs_envs.record(name, 1, 2027) for name in names)
    # With little noise and a link rate of 1, a lapse rate of 0.3 leaves 0.8 on the true class.
    responses = pd.DataFrame(0.1 + 0.7 * np.eye(3)[[2, 2, 2, 1]], names, ["hh", "ho", "oo"])
    fit = fit_participant(clips, names, responses, noise_levels=[0.02])
    assert fit.parameters["lapse_rate"] == pytest.approx(0.3)
    assert fit.parameters["link_rate"] == 1
    assert_allclose(fit.held_out, responses, atol=0.02)
    responses.loc["rod"] = [1, 0, 0]
    changed = fit_participant(clips, names, responses, noise_levels=[0.02])
    assert_allclose(changed.held_out.loc["rod"], fit.held_out.loc["rod"])
    assert changed.parameters != fit.parameters
    with pytest.raises(InputError, match="conditions must have one item"):
        fit_participant(clips, names[1:], responses)
