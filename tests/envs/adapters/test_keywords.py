import gymnasium as gym
import pytest
from gymnasium.utils.env_checker import check_env, data_equivalence
from pettingzoo.test import api_test, parallel_api_test

import hs_envs

LEAVE = "HeiderSimmel/Leave-v0"
OPTIONS = [
    {"continuous": True},
    {"observation": "pixels"},
    {"engine": "box2d"},
    {"observation": "pixels", "image_size": (48, 80), "continuous": True, "act_every": 2},
]


@pytest.mark.parametrize("options", OPTIONS)
def test_api_checkers_pass_with_each_option(options):
    check_env(gym.make(LEAVE, **options).unwrapped, skip_render_check=True)
    parallel_api_test(hs_envs.parallel_env("help", **options), 60)
    api_test(hs_envs.env(**options), 60)


@pytest.mark.parametrize("options", [*OPTIONS, {"opponent": [("blocker", 2), ("random", 1)]}])
@pytest.mark.parametrize("mode", ["NextStep", "SameStep"])
def test_native_batch_matches_sync_vector_env_with_each_option(options, mode):
    native = gym.make_vec(LEAVE, 3, autoreset_mode=mode, max_ticks=7, **options)
    reference = gym.make_vec(LEAVE, 3, "sync", {"autoreset_mode": mode}, max_ticks=7, **options)
    assert data_equivalence(native.reset(seed=[4, 5, 6]), reference.reset(seed=4), exact=True)
    for _ in range(30):
        actions = native.action_space.sample()
        actual, expected = native.step(actions), reference.step(actions)
        assert data_equivalence((actual[0], *actual[2:]), (expected[0], *expected[2:]), exact=True)


def test_unknown_keyword_error_lists_the_keyword_for_other_agents():
    with pytest.raises(TypeError, match=r"'opponent'; expected .* policies,"):
        hs_envs.parallel_env(opponent="random")
    for make in gym.make, gym.make_vec:
        with pytest.raises(TypeError, match=r"'policies'; expected .* opponent,"):
            make(LEAVE, policies={})
