"""PPO in one file, on `gym.make_vec`.

python examples/single_file_ppo.py [STEPS]
"""

import sys

import gymnasium as gym
import torch
from torch import nn
from torch.distributions import Categorical

STEPS = int(sys.argv[1]) if len(sys.argv) > 1 else 1_500_000
WORLDS, HORIZON, GAMMA, LAMBDA, CLIP = 512, 32, 0.95, 0.95, 0.2

torch.manual_seed(0)
envs = gym.make_vec("hs_envs:HeiderSimmel/Leave-v0", WORLDS, autoreset_mode="SameStep")
network = nn.Sequential(
    nn.Linear(10, 64), nn.Tanh(), nn.Linear(64, 64), nn.Tanh(), nn.Linear(64, 10)
)
optimiser = torch.optim.Adam(network.parameters(), 3e-3)


def evaluate_network(observations):
    output = network(observations)
    return Categorical(logits=output[:, :9], validate_args=False), output[:, 9]


observation = torch.from_numpy(envs.reset(seed=0)[0])
for _ in range(max(STEPS // (WORLDS * HORIZON), 1)):
    rollout = []
    with torch.no_grad():
        for _ in range(HORIZON):
            policy, value = evaluate_network(observation)
            action = policy.sample()
            next_observation, reward, terminated, truncated, _ = envs.step(action.numpy())
            # The time left is observed, so nothing follows a truncation either.
            reward, done = torch.from_numpy(reward), torch.from_numpy(terminated | truncated)
            rollout.append((observation, action, policy.log_prob(action), value, reward, done))
            observation = torch.from_numpy(next_observation)
        observations, actions, log_probs, values, rewards, dones = map(
            torch.stack, zip(*rollout, strict=True)
        )
        advantages, gae, next_value = (
            torch.empty_like(values),
            0,
            evaluate_network(observation)[1],
        )
        for t in reversed(range(HORIZON)):
            gae = rewards[t] - values[t] + GAMMA * ~dones[t] * (next_value + LAMBDA * gae)
            advantages[t], next_value = gae, values[t]

    batch = [
        x.flatten(0, 1) for x in (observations, actions, log_probs, advantages, advantages + values)
    ]
    for rows in torch.cat([torch.randperm(WORLDS * HORIZON) for _ in range(3)]).split(2048):
        state, action, old_log_prob, advantage, target = (x[rows] for x in batch)
        policy, value = evaluate_network(state)
        advantage = (advantage - advantage.mean()) / (advantage.std() + 1e-8)
        ratio = (policy.log_prob(action) - old_log_prob).exp()
        surrogate = torch.min(ratio * advantage, ratio.clamp(1 - CLIP, 1 + CLIP) * advantage)
        optimiser.zero_grad()
        (-surrogate - 0.02 * policy.entropy() + (value - target) ** 2).mean().backward()
        optimiser.step()

print(f"Escape rate in the last rollout: {rewards.sum() / dones.sum():.3f}")
