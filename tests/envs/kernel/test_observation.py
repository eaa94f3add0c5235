from hs_envs import Worlds


def test_each_agent_observes_itself_first():
    observations = Worlds("leave_block").reset(
        0, positions=[[4, -4], [-6, 2]], velocities=[[20, 0], [0, -10]]
    )
    leaver, blocker = [0.5, -0.5, 0.5, 0], [-0.75, 0.25, 0, -0.25]
    assert observations[:, 0].tolist() == [[*leaver, *blocker, 1, 0], [*blocker, *leaver, 1, 0]]
