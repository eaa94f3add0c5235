import pytest
from sklearn.exceptions import NotFittedError

from hs_envs import InputError, record
from hs_observers import CIF, Planner, load


def test_unknown_table_unit_is_rejected():
    with pytest.raises(InputError, match="Unknown per 'scene'"):
        load("kinematics").observe(record("collision")).get_table("scene")


def test_planner_rejects_empty_noise():
    with pytest.raises(InputError, match=r"noise must be a positive number, got \(\)"):
        Planner(noise=()).observe(record("collision"))


def test_failed_fit_leaves_field_model_unfitted():
    clips, model = record("chase", 10), CIF(n_fields=1, time_constant=-1)
    with pytest.raises(InputError, match="time_constant"):
        model.fit(clips)
    with pytest.raises(NotFittedError):
        model.observe(clips)
