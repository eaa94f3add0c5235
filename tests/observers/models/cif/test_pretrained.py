import numpy as np
import pytest

import hs_envs
import hs_observers
from hs_observers.models.cif.base import FieldObserver

from .support import MODELS, add_negatives, cif, compute_auc, make_walking_pairs


@pytest.mark.parametrize("name", MODELS)
def test_pretrained_models_converged_and_score_swapped_partners_low(name):
    model = MODELS[name]
    assert model.general.converged_
    assert model.rollouts.converged_
    swapped = hs_observers.swap_partners(make_walking_pairs(20))
    assert model.predict_proba(swapped)[:, 1].mean() < 0.5


def test_pretrained_and_fitted_models_are_field_observers():
    assert isinstance(cif, FieldObserver)
    assert isinstance(cif.general, FieldObserver)
    assert not isinstance(hs_observers.load("intention"), FieldObserver)


def test_rollouts_select_rollout_model_which_detects_swapped_partners(caplog):
    clips = add_negatives(hs_envs.record("leave_block", 400, seed=2027), 2)
    with caplog.at_level("INFO"):
        assert compute_auc(cif, clips) >= 0.9
        cif.observe(make_walking_pairs(1))
    assert ["rollouts" in message for message in caplog.messages] == [True, False]


@pytest.mark.parametrize("name", ["cif", "cif-paper"])
def test_calibration_generalizes_to_new_clips(name):
    train, test = (add_negatives(make_walking_pairs(40, seed)) for seed in (0, 1))
    ratings = np.where(train.facts["interacting"], 0.4, 0.1)
    model = hs_observers.load(name).calibrate(train, ratings)
    assert np.abs(model.predict_proba(test)[:, 1] - ratings).mean() < 0.05
    assert np.abs(MODELS[name].predict_proba(test)[:, 1] - ratings).mean() > 0.1
