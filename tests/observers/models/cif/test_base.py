from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from sklearn.base import clone
from sklearn.exceptions import ConvergenceWarning
from sklearn.model_selection import cross_val_score

import hs_envs
import hs_observers
from hs_envs import Clips, InputError
from hs_observers import CIF, PaperCIF, swap_partners
from hs_observers.datasets import corpora

from .support import (
    add_negatives,
    cif,
    compute_auc,
    make_irregular_clip,
    make_walking_pairs,
    score_frames,
)


@pytest.mark.parametrize(
    "model", [CIF(5), CIF(5, n_fits=2), CIF(1), PaperCIF(5), PaperCIF(5, durations=False)], ids=str
)
def test_fit_detects_swapped_partners_and_is_reproduced_by_loading_or_refitting(model, tmp_path):
    train, test = make_walking_pairs(40), add_negatives(make_walking_pairs(30, seed=1))
    fitted = clone(model).fit(train)
    assert compute_auc(fitted, test) > 0.9
    fitted.save(path := tmp_path / "model.safetensors")
    for copy in hs_observers.load(path), clone(fitted).fit(train):
        assert_allclose(score_frames(copy, test), score_frames(fitted, test))


def test_fit_accepts_continuous_ratings():
    clips = add_negatives(make_walking_pairs(40))
    ratings = np.where(clips.facts["interacting"], 0.6, 0.3)
    assert np.abs(CIF(4).fit(clips, ratings).predict_proba(clips)[:, 1] - ratings).mean() < 0.05


@pytest.mark.parametrize("model_type", [CIF, PaperCIF])
def test_unconverged_fit_warns(model_type):
    with pytest.warns(ConvergenceWarning, match="not converged"):
        assert not model_type(max_iter=1).fit(make_walking_pairs(20)).converged_


def test_model_supports_scikit_learn_cross_validation():
    clips, model = add_negatives(make_walking_pairs(20)), CIF(np.int64(3), random_state=None)
    scores = cross_val_score(model, clips, clips.facts["interacting"], scoring="roc_auc", cv=2)
    assert scores.min() > 0.8


def test_set_params_discards_fit():
    model = CIF(3).fit(make_walking_pairs(10))
    with pytest.raises(InputError, match="not fitted"):
        model.set_params(n_fields=5).observe(make_walking_pairs(1))


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: cif.observe(Clips.from_arrays([np.zeros((50, 1, 2))], 10)), "two entities"),
        (lambda: CIF().fit(make_walking_pairs(2, frame_count=20)), "n_fields=15 needs 30 s"),
        (lambda: CIF().fit(make_walking_pairs(1)), "two or more pairs.*got 1"),
        (lambda: CIF().fit(make_walking_pairs(9), [1, 2]), r"9 labels of 0 or 1.*got \[1, 2\]"),
        (lambda: CIF().fit([make_walking_pairs(2)], None, [1, 1]), r"corpus_weights.*\[1, 1, 2\]"),
        (lambda: CIF(0).fit(make_walking_pairs(9)), "n_fields"),
        (lambda: CIF().observe(make_walking_pairs(1)), "not fitted"),
        (lambda: cif.calibrate(make_walking_pairs(5), [1, 2, 3, 4, 5]), "ratings.*from 0 to 1"),
        (lambda: cif.calibrate(make_walking_pairs(5), [1] * 5), "ratings must cover.*1 distinct"),
        (lambda: cif.stream(0), "scale"),
        (lambda: cif.stream(1).update(0, [1, 2]), r"positions.*\(x, y\)"),
        (lambda: cif.sample(10**6, 10**6), "at most"),
        (lambda: swap_partners(make_irregular_clip(0)), "two entities"),
    ],
)
def test_invalid_arguments_raise_input_error(call, message):
    with pytest.raises(InputError, match=message):
        call()


def test_swapped_partners_keep_first_entity_and_initial_offset():
    clips = make_walking_pairs(5)
    swapped = swap_partners(clips, copies=2)
    names = swapped.facts[["source", "donor"]].to_numpy()
    for clip, (source, donor) in zip(swapped, names, strict=True):
        assert source != donor
        assert_allclose(clip.positions[:, 0], clips[source].positions[:, 0])
        assert_allclose(clip.positions[0], clips[source].positions[0])
        actual, expected = (np.diff(c.positions[:, 1], axis=0) for c in (clip, clips[donor]))
        assert_allclose(actual, expected, atol=1e-12)


def test_model_fitted_to_charades_correlates_with_chase_ratings(data):
    chases = corpora.load_chases(data)
    probabilities = CIF().fit(corpora.load_charades(data)).predict_proba(chases)[:, 1]
    assert np.corrcoef(probabilities, chases.facts["rating"])[0, 1] > 0.75


def test_cli_synthesizes_fits_calibrates_and_observes(hs):
    hs("synthesize -o samples.parquet -n 12 --seconds 8")
    names = hs_envs.load_clips("samples.parquet").names
    ratings = pd.DataFrame({"Clip": names, "Rating": [6] * 12 + [2] * 12})
    ratings.to_csv("ratings.csv", sep=";", index=False)
    hs("fit cif samples.parquet --fields 4 -o fitted.safetensors")
    command = "fit cif samples.parquet --ratings ratings.csv -o calibrated.safetensors"
    assert "--range" in hs(command, fails=True).err
    hs(f"{command} --range 1 7 --start fitted.safetensors")
    hs("observe samples.parquet --observer calibrated.safetensors -o scores.csv")
    means = pd.read_csv("scores.csv")["interactivity"].to_numpy().reshape(2, 12).mean(axis=1)
    assert_allclose(means, [5 / 6, 1 / 6], atol=0.12)

    replace(make_walking_pairs(2), scale=None).save("table.csv")
    stderr = hs("observe table.csv --observer cif --per pair").err
    assert "scale is estimated" in stderr
    assert "general model" in stderr
    assert "estimated" not in hs("observe table.csv --observer cif --scale 1").err
    stderr = hs("fit physics table.csv --fields 3 -o physics.safetensors", fails=True).err
    assert "not an option" in stderr
