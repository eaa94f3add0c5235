"""TorchRL drives both agents in a batch of worlds."""

import torch
from tensordict.nn import TensorDictModule, TensorDictSequential
from torchrl.envs import check_env_specs
from torchrl.modules import MLP, ProbabilisticActor

from hs_agents.torchrl import BatchedEnv

env = BatchedEnv("leave_block", num_worlds=256, seed=0)
check_env_specs(env)


def make_actor(group):
    network = TensorDictModule(
        MLP(10, 9, num_cells=[64]), [(group, "observation")], [(group, "logits")]
    )
    return ProbabilisticActor(
        network,
        in_keys={"logits": (group, "logits")},
        out_keys=[(group, "action")],
        distribution_class=torch.distributions.Categorical,
    )


with torch.no_grad():
    policy = TensorDictSequential(*map(make_actor, env.group_map))
    rollout = env.rollout(60, policy, break_when_any_done=False)
print(f"Groups: {', '.join(env.group_map)}. Episodes: {int(rollout['next', 'done'].sum())}")
