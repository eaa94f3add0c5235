"""The pixel opponent that training uses on a GPU."""

from numpy.testing import assert_array_equal

from hs_agents import zoo
from hs_agents.networks.pixel_agent import DevicePixelPolicy
from hs_envs import Worlds, load_scenario


def test_device_policy_chooses_same_actions_as_pixel_agent():
    agent, scenario, histories = zoo.blocker_pixels_v0, load_scenario("leave_block", 4), []
    for policy in agent, DevicePixelPolicy(agent, 3, "cpu"):
        policies = {"leaver": "scripted", "blocker": policy}
        worlds = Worlds(scenario, 3, policies=policies, autoreset="same_step")
        worlds.reset(0)
        histories.append([])
        for _ in range(10):  # more than one episode
            worlds.step()
            histories[-1].append(worlds.last_actions.copy())
    assert_array_equal(*histories)
