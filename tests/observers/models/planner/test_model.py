"""The inverse planner."""

from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import hs_envs
import hs_observers
from hs_envs import Clips, Entity, InputError, Link, Room, Scenario

planner = hs_observers.load("planner")
CLASS_COLUMNS = ["p_hh", "p_ho", "p_oo"]
GOAL_COLUMNS = ["p_leave", "p_block", "p_wander"]
ZOO_PAIR = {"leaver": "leaver", "blocker": "blocker"}


def add_noise(clips, noise):
    return replace(clips, positions=np.random.default_rng(0).normal(clips.positions, noise))


def record_long_clips(scenario, count=20, noise=0.05, **options):
    clips = hs_envs.record(scenario, 6 * count, seed=2027, **options)
    return add_noise(clips[clips.n_frames > 20][:count], noise)


def retime(clips, speed, fps):
    """Play at `speed`, and resample at `fps` from a time between two ticks."""
    retimed = replace(clips, times=clips.times / speed, fps=20 * speed).resample(4 * fps)
    return Clips.from_arrays([clip.positions[1::4] for clip in retimed], fps, room=clips.room)


def compute_accuracy(scores, name):
    return (scores.per_clip[f"p_{name}"] > 0.5).mean()


def split_by_entity(scores, column):
    return scores.per_entity[column].to_numpy().reshape(-1, 2).T


@pytest.mark.parametrize("act_every", [1, 2, 5])
def test_planner_recovers_class_goal_and_animacy_from_noisy_clips(act_every):
    clips = record_long_clips("leave_block", 30, act_every=act_every, policies=ZOO_PAIR)
    two_agents = planner.observe(clips)
    assert compute_accuracy(two_agents, "hh") >= 0.9
    assert np.greater(*split_by_entity(two_agents, "p_leave")).mean() >= 0.8
    assert two_agents.per_entity["animacy"].median() == pytest.approx(1 / act_every, abs=0.02)
    one_agent = planner.observe(record_long_clips("block_object", 10, act_every=act_every))
    objects, blockers = split_by_entity(one_agent, "goal")
    assert (objects == "none").mean() >= 0.9
    assert (blockers == "block").mean() > 0.5


@pytest.mark.parametrize("noise", [0.03, 0.1])
def test_noise_is_estimated_and_not_taken_for_self_propulsion(noise):
    slack = replace(hs_envs.load_scenario("spring"), links=(Link(0, 1, period=25, slack=True),))
    slowing = replace(hs_envs.load_scenario("collision"), drag=0.7)
    scenarios = "collision", "rod", "spring", "rope", slack, slowing
    scores = planner.observe(Clips.concat(record_long_clips(s, 4, noise) for s in scenarios))
    assert compute_accuracy(scores, "oo") >= 0.9
    assert scores.per_entity["noise"].median() == pytest.approx(noise, rel=0.2)


@pytest.mark.parametrize(("push", "max_speed"), [(40 / 3, 40), (5, 12), (20, 50)])
def test_push_and_speed_limit_are_estimated(push, max_speed):
    scenario = replace(hs_envs.load_scenario("block_object"), push=push, max_speed=max_speed)
    entities = planner.observe(hs_envs.record(scenario, 10, 2027)).per_entity
    assert entities["push"][1::2].median() == pytest.approx(push, rel=0.1)
    assert entities["max_speed"][1::2].median() == pytest.approx(max_speed, rel=0.2)
    assert entities["push"][::2].median() == 0


@pytest.mark.parametrize("scenario", ["chase", "follow"])
def test_two_agents_with_other_goals_are_found(scenario):
    scores = planner.observe(hs_envs.record(scenario, 10, 2027))
    assert compute_accuracy(scores, "hh") >= 0.9
    assert scores.per_entity["p_leave"].max() == 0  # the room has no door


def test_smooth_curves_are_self_propelled_and_straight_path_is_not():
    times = np.arange(60)[:, None] / 30
    curve = [-3, 0] + [2.5, 5] * np.sin([2.1, 1.3] * times)
    other_curve, line = [4, 0] + [1.5, 4] * np.cos([1.7, 2.6] * times), [4, -6] + [0.5, 5] * times
    paths = [np.stack(pair, axis=1) for pair in [(curve, other_curve), (curve, line)]]
    scores = hs_observers.Planner(min_confidence=0).observe(
        Clips.from_arrays(paths, 30, room="paper")
    )
    assert_allclose(scores.per_entity["p_agent"], [1, 1, 1, 0], atol=0.1)


@pytest.mark.parametrize(("speed", "fps"), [(0.5, 20), (1, 10), (1, 24), (2, 60)])
def test_class_is_correct_or_missing_at_other_speeds_and_frame_rates(speed, fps):
    for name, clips in (
        ("hh", record_long_clips("leave_block", 10, 0, policies=ZOO_PAIR)),
        ("oo", record_long_clips("spring", 10, 0)),
    ):
        probabilities = planner.observe(retime(clips, speed, fps)).per_clip[f"p_{name}"]
        assert (probabilities < 0.5).sum() <= 1
        assert (probabilities > 0.5).sum() >= 3


def test_planner_is_accurate_in_rotated_room():
    room = Room(((0, -12), (12, 0), (0, 12), (-12, 0)), doors=(((7.2, 4.8), (4.8, 7.2)),))
    scenario = Scenario("diamond", (Entity("a", "leave"), Entity("b", "block")), room)
    scores = planner.observe(hs_envs.record(scenario, 20, 2027))
    assert compute_accuracy(scores, "hh") >= 0.9
    assert np.greater(*split_by_entity(scores, "p_leave")).mean() >= 0.9


def test_posterior_by_frame_is_causal_and_invariant_to_entity_order():
    clips = record_long_clips("block_object", 3, act_every=5)
    expected = planner.observe(clips)
    actual = planner.observe(Clips.from_arrays([clips[0].positions[:9, ::-1]], 20, room="paper"))
    classes = expected.per_frame[CLASS_COLUMNS]
    assert_allclose(actual.per_frame[CLASS_COLUMNS], classes[:9], atol=1e-9)
    assert_allclose(classes.iloc[0], [1 / 3] * 3)
    goals = expected.per_entity_frame[GOAL_COLUMNS][:18].to_numpy().reshape(9, 2, 3)
    assert_allclose(actual.per_entity_frame[GOAL_COLUMNS], goals[:, ::-1].reshape(18, 3), atol=1e-9)


def test_goal_posterior_by_frame_is_normalised_and_ends_at_entity_score():
    scores = planner.observe(hs_envs.record("leave_block", 10, 2027, policies=ZOO_PAIR))
    table = scores.get_table("entity_frame")
    assert table[["frame", "entity"]][:3].to_numpy().tolist() == [
        [0, "leaver_0"], [0, "blocker_0"], [1, "leaver_0"],
    ]  # fmt: skip
    final = table.groupby(["clip", "entity"], sort=False)[GOAL_COLUMNS].last()
    assert_allclose(final, scores.per_entity[GOAL_COLUMNS])
    assert_allclose(table[GOAL_COLUMNS].sum(axis=1), table["p_agent"], atol=1e-12)
    for values in table.filter(like="p_"), scores.per_frame[CLASS_COLUMNS]:
        assert ((values >= 0) & (values <= 1)).all(axis=None)


def test_score_does_not_depend_on_other_clips():
    clips = Clips.concat(record_long_clips(name, 2) for name in ("leave_block", "rope"))
    together = planner.observe(clips[::-1]).per_entity_frame.set_index("clip")
    for index, name in enumerate(clips.names):
        alone = planner.observe(clips[[index]]).per_entity_frame
        assert_array_equal(alone[GOAL_COLUMNS], together.loc[name, GOAL_COLUMNS])


def test_gap_and_tracking_glitch_do_not_change_class():
    with_gap, with_glitch = (record_long_clips("collision", 1)[0].positions.copy() for _ in "ab")
    with_gap[8:13, 0], with_glitch[15, 1] = np.nan, (0, 0)
    scores = planner.observe(Clips.from_arrays([with_gap, with_glitch], 20, room="paper"))
    assert_allclose(scores.per_clip["p_oo"], 1, atol=0.01)


def test_unexplained_clips_get_nan_and_reason():
    path, rng = record_long_clips("collision", 1, 0)[0].positions, np.random.default_rng(0)
    paths = {
        "every position is missing": path * np.nan,
        "too few frames": path[:2],
        "outside the room": 20 * path + 240,
        "too far between frames": rng.uniform(-7, 7, path.shape),
        "overlap": path / 10,
        "noisier": rng.normal(path, 0.6),
        "radius is not 1": path,
    }
    radii = [[1, 1]] * (len(paths) - 1) + [[1, 2]]
    scores = planner.observe(Clips.from_arrays(paths.values(), 20, room="paper", radii=radii))
    for expected, reason in zip(paths, scores.missing_reasons, strict=True):
        assert expected in reason
    for table in scores.per_clip, scores.per_entity, scores.per_frame, scores.per_entity_frame:
        assert table.filter(like="p_").isna().all(axis=None)


def test_undecided_clip_lacks_only_its_class():
    path = [[[-4, 0], [4, 0]]] + np.arange(4)[:, None, None] * np.array([0, 0.5])
    clips = Clips.from_arrays([path], 15, room="paper")
    scores = planner.observe(clips)
    assert "tell the classes apart" in scores.missing_reasons.iloc[0]
    assert scores.per_entity["p_agent"].notna().all()
    expected = hs_observers.Planner(min_confidence=0).observe(clips).per_clip[CLASS_COLUMNS]
    assert_allclose(scores.per_frame[CLASS_COLUMNS][-1:], expected)


def test_planner_requires_room_in_disc_radii_and_two_entities():
    with pytest.raises(InputError, match="--room"):
        planner.observe(Clips.from_arrays(np.zeros((9, 2, 2)), 20))
    with pytest.raises(InputError, match="outside the room"):
        planner.observe(Clips.from_arrays(np.full((9, 2, 2), 240), 20, room="paper"))
    with pytest.raises(InputError, match="two entities"):
        planner.observe(hs_envs.record("help", 2))
