"""Advantage actor-critic (Mnih et al. 2016), as in Eq. 1 and 2 of Shu et al. (2019)."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from itertools import batched
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from hs_agents.algorithms.cuda_graph import GraphedFunction
from hs_agents.algorithms.process_group import SINGLE_PROCESS, ProcessGroup
from hs_agents.algorithms.settings import Settings
from hs_agents.algorithms.task import AgentBatch, Task
from hs_agents.networks.base import Network, NetworkOutputs, to_array, to_tensor
from hs_envs.backends.cpu import SINGLE_THREAD, Device
from hs_envs.common.serialization import Arrays
from hs_envs.common.typing import Array
from hs_envs.kernel.rng import splitmix64

_UPDATES_PER_READ = 32  # reading metrics synchronises a GPU


class DivergedError(ArithmeticError):
    """The loss or its gradient is not finite. The learners' weights are then invalid."""


class UpdateMetrics(NamedTuple):
    """The number of episodes that ended in an update's rollout, its total reward, and the loss."""

    episode_count: int
    total_reward: float
    loss: float


def compute_returns(
    rewards: Array, dones: Array, values: Array, discount: float, gae_lambda: float
) -> Array:
    """Compute λ-returns.

    Truncation is not bootstrapped: the remaining time is observed, so the time limit is part of
    the task.

    Args:
        rewards: Shape (steps, worlds).
        dones: Shape (steps, worlds). Whether the step terminated or truncated the episode.
        values: Shape (steps + 1, worlds). The last row is for the states after the last step.
        discount: The discount factor γ.
        gae_lambda: The GAE λ.

    Returns:
        Shape (steps, worlds).
    """
    returns = np.empty_like(rewards)
    next_return = values[-1]
    for step in reversed(range(len(rewards))):
        bootstrap_value = (1 - gae_lambda) * values[step + 1] + gae_lambda * next_return
        next_return = returns[step] = rewards[step] + discount * bootstrap_value * ~dones[step]
    return returns


def compute_loss(
    outputs: NetworkOutputs,
    actions: Tensor,
    returns: Tensor,
    acting: Tensor,
    entropy_bonus: Tensor | float,
    value_weight: float,
) -> Tensor:
    """Compute the sum of the policy loss and the weighted value loss.

    Args:
        outputs: The logits and the values.
        actions: Shape (samples,).
        returns: Shape (samples,). The targets of the values.
        acting: Shape (samples,). 1 where the action took effect, and 0 where it has no policy loss.
        entropy_bonus: The entropy coefficient.
        value_weight: The coefficient of the value loss.

    Returns:
        A scalar.
    """
    log_probs = outputs.logits.log_softmax(0)
    advantages = returns - outputs.values.detach()
    advantages = advantages / (advantages.square().mean().sqrt() + 1e-2)
    entropy = -(log_probs.exp() * log_probs).sum(0)
    objective = log_probs.gather(0, actions[None])[0] * advantages + entropy_bonus * entropy
    policy_loss = -(objective @ acting) / acting.sum().clamp(min=1)
    return policy_loss + value_weight * torch.nn.functional.mse_loss(outputs.values, returns)


class RolloutBuffer:
    """The transitions for one update, as arrays of shape (steps, worlds, ...) on `device`.

    `observations`, `acting` and `episode_starts` have one more step, the next rollout's first.
    """

    def __init__(self, batch: AgentBatch, horizon: int, device: Device) -> None:
        xp, observations = device.xp, batch.observations
        self.observations = xp.empty((horizon + 1, *observations.shape), observations.dtype)
        self.acting = xp.empty((horizon + 1, len(observations)), np.float32)
        self.episode_starts = xp.empty(self.acting.shape, bool)
        self.actions = xp.empty((horizon, len(observations)), np.int64)
        self.rewards = xp.empty(self.actions.shape, np.float32)
        self.device = device

    def store_inputs(self, step: int, batch: AgentBatch, episode_starts: Array | bool) -> None:
        """Copy the values that precede the action of `step`."""
        self.observations[step], self.acting[step] = batch.observations, batch.acting
        self.episode_starts[step] = episode_starts

    def start_next_rollout(self) -> None:
        """Copy the last step's inputs to the first step."""
        for array in self.observations, self.acting, self.episode_starts:
            array[0] = array[-1]


class Gradients(NamedTuple):
    """The gradient of each parameter, and the fields of `UpdateMetrics` as one tensor."""

    tensors: tuple[Tensor, ...]
    metrics: Tensor


class Learner:
    """A network and its optimiser, on the torch device `device`."""

    def __init__(self, network: Network, device: str = "cpu") -> None:
        self.network, self._to_tensor = network.to(device), partial(to_tensor, device=device)
        self.parameters = list(network.parameters())
        self.optimizer = network.make_optimizer()
        self._entropy_bonus = torch.zeros((), device=device)  # a CUDA graph would freeze a float

    def set_progress(self, settings: Settings, progress: float) -> None:
        """Evaluate the schedules at `progress`, from 0 to 1."""
        self._entropy_bonus.fill_(_evaluate_schedule(settings.entropy_bonus, progress))
        self.optimizer.param_groups[0]["lr"] = _evaluate_schedule(settings.learning_rate, progress)

    def on_step(self, batch: AgentBatch, step: int) -> None:
        """Let a subclass record extra data before each step of a rollout."""

    def compute_loss(
        self, rollout: RolloutBuffer, outputs: NetworkOutputs, settings: Settings
    ) -> Tensor:
        """Return the rollout's loss."""
        values = to_array(torch.cat([outputs.values.detach(), outputs.last_values]), rollout.device)
        values, dones = values.reshape(rollout.episode_starts.shape), rollout.episode_starts[1:]
        returns = compute_returns(rollout.rewards, dones, values, settings.discount, settings.trace)
        arrays = rollout.actions, returns, rollout.acting[:-1]
        actions, targets, acting = (self._to_tensor(array.ravel()) for array in arrays)
        weights = self._entropy_bonus, settings.value_weight
        return compute_loss(outputs, actions, targets, acting, *weights)

    def compute_gradients(self, rollout: RolloutBuffer, settings: Settings) -> Gradients:
        """Differentiate the rollout's loss."""
        starts = self._to_tensor(rollout.episode_starts)
        outputs = self.network.unroll(self._to_tensor(rollout.observations), starts)
        loss = self.compute_loss(rollout, outputs, settings)
        gradients = torch.autograd.grad(loss, self.parameters, materialize_grads=True)
        reward = self._to_tensor(rollout.rewards.sum(keepdims=True))[0, 0]
        return Gradients(gradients, torch.stack([starts[1:].sum().float(), reward, loss.detach()]))

    def apply_gradients(self, gradients: Gradients, max_norm: float, group: ProcessGroup) -> Tensor:
        """Average `gradients` over `group`, clip them to `max_norm`, and take an optimiser step.

        Returns:
            The mean metrics, followed by the gradients' norm.
        """
        group.average([*gradients.tensors, gradients.metrics])
        norm = torch.nn.utils.get_total_norm(gradients.tensors, foreach=True)
        if not norm.is_cpu:  # a comparison on the host would synchronise
            torch._foreach_mul_(gradients.tensors, (max_norm / norm).clamp(max=1))
        elif (value := norm.item()) > max_norm:
            torch._foreach_mul_(gradients.tensors, max_norm / value)
        for parameter, gradient in zip(self.parameters, gradients.tensors, strict=True):
            parameter.grad = _match_layout(gradient, parameter)
        try:
            self.optimizer.step()
        except torch.linalg.LinAlgError:  # type: ignore[attr-defined]
            raise DivergedError from None  # SOAP decomposed a non-finite matrix
        return torch.cat([gradients.metrics, norm[None]])

    def load_optimizer_state(self, parameter: Tensor, state: Arrays) -> None:
        """Copy the optimiser's saved `state` for one of `parameters`."""
        for key, array in state.items():
            tensor = torch.tensor(array, device=parameter.device)
            self.optimizer.state[parameter][key] = _match_layout(tensor, parameter)


class RolloutCollector:
    """Steps `task` with the learners' policies, and computes the gradients of their losses."""

    def __init__(
        self, learners: Sequence[Learner], task: Task, settings: Settings, device: Device
    ) -> None:
        self._task, self._settings, self._device = task, settings, device
        rollouts = [RolloutBuffer(batch, settings.horizon, device) for batch in task.batches]
        sizes = [len(batch.observations) for batch in task.batches]
        self._seeds = device.xp.empty(sum(sizes), np.uint64)
        self._counters = device.xp.empty(max(sizes), np.int64)
        seeds_per_batch = device.xp.split(self._seeds, np.cumsum(sizes)[:-1].tolist())
        self._roles = list(zip(learners, task.batches, rollouts, seeds_per_batch, strict=True))

    def restart(self, seed: int) -> None:
        """Seed the action sampling, and start from the task's newly reset episodes."""
        if self._device.is_asynchronous:  # `generate_state` takes as long as a GPU's whole phase
            seeds = splitmix64(seed, np.arange(len(self._seeds)))
        else:
            seeds = np.random.SeedSequence(seed).generate_state(len(self._seeds), np.uint64)
        self._seeds[:], self._counters[:] = self._device.xp.asarray(seeds), 0
        for _, batch, rollout, _ in self._roles:
            rollout.store_inputs(-1, batch, True)

    def collect_gradients(self) -> list[Gradients]:
        """Run one rollout. State that outlives it is updated in place, for `GraphedFunction`."""
        roles, horizon, samplers = self._roles, self._settings.horizon, []
        for learner, _, rollout, seeds in roles:
            rollout.start_next_rollout()
            samplers.append(learner.network.make_sampler(len(seeds), horizon, self._device))
        for step in range(horizon):
            for sampler, (learner, batch, rollout, seeds) in zip(samplers, roles, strict=True):
                learner.on_step(batch, step)
                inputs = rollout.observations[step], rollout.episode_starts[step]
                sampler(*inputs, seeds, self._counters[: len(seeds)], rollout.actions[step])
            self._counters += 1
            self._task.step([rollout.actions[step] for _, _, rollout, _ in roles])
            for _, batch, rollout, _ in roles:
                rollout.rewards[step] = batch.rewards
                rollout.store_inputs(step + 1, batch, batch.dones)
        settings = self._settings
        return [learner.compute_gradients(rollout, settings) for learner, _, rollout, _ in roles]


class TrainingLoop:
    """Alternates between collecting rollouts and updating the networks.

    Args:
        learners: One for each of the task's batches.
        task: The environments.
        settings: The hyperparameters.
        device: The device that holds the task's arrays and the rollouts.
        group: The processes that average their gradients.
        use_graph: Whether to replay each rollout and its backward pass as one CUDA graph. The task
            must then meet the requirements of `GraphedFunction`.
    """

    def __init__(
        self, learners: Sequence[Learner], task: Task, settings: Settings,
        device: Device = SINGLE_THREAD, group: ProcessGroup = SINGLE_PROCESS,
        use_graph: bool = False,
    ) -> None:  # fmt: skip
        self.learners, self.task, self._settings, self._group = learners, task, settings, group
        self._device, self._collector = device, RolloutCollector(learners, task, settings, device)
        self._collect_gradients: Callable[[], list[Gradients]] = self._collector.collect_gradients
        if use_graph:
            self._collect_gradients = GraphedFunction(self._collect_gradients)

    def run_updates(self, schedule: Sequence[float], seed: int) -> Iterator[list[UpdateMetrics]]:
        """Train on a task that has just been reset.

        Args:
            schedule: For each update, the training progress from 0 to 1.
            seed: The seed for sampling actions.

        Yields:
            Each learner's metrics for each update, up to 31 updates after it was applied.

        Raises:
            DivergedError: If a loss or a gradient was not finite.
        """
        self._collector.restart(seed)
        size = self._group.size
        for window in batched(schedule, _UPDATES_PER_READ):
            metrics = torch.stack([self._run_update(progress) for progress in window]).cpu()
            self._device.raise_deferred_error()
            if not metrics.isfinite().all():
                raise DivergedError
            for rows in metrics.tolist():
                yield [UpdateMetrics(round(n * size), r * size, loss) for n, r, loss, _ in rows]

    def _run_update(self, progress: float) -> Tensor:
        for learner in self.learners:
            learner.set_progress(self._settings, progress)
        pairs = zip(self.learners, self._collect_gradients(), strict=True)
        options = self._settings.max_gradient_norm, self._group
        return torch.stack([learner.apply_gradients(g, *options) for learner, g in pairs])


def _evaluate_schedule(schedule: tuple[float, float], progress: float) -> float:
    return schedule[0] + (schedule[1] - schedule[0]) * progress


def _match_layout(tensor: Tensor, parameter: Tensor) -> Tensor:
    """Give a `tensor` of equal shape the strides of `parameter`, as the fused optimiser needs."""
    needs_copy = tensor.stride() != parameter.stride() and tensor.shape == parameter.shape
    return torch.empty_like(parameter).copy_(tensor) if needs_copy else tensor
