"""Expands a training method into a list of phases, after any of which a run can stop and resume.

Checkpoints and seeds refer to phases by index, so a config must always give the same list.
"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from hs_agents.algorithms.settings import Settings
from hs_agents.training.config import Config
from hs_envs.scenarios.scenario import Scenario

type Opponents = Mapping[str, Sequence[tuple[str, float]]]
"""By role, (name, weight) pairs. A name is `random`, `teacher`, or that of a snapshot."""


_SNAPSHOT_FRACTION = 1 / 8  # of the league's worlds, in which one role learns against snapshots


@dataclass(frozen=True)
class InitPhase:
    """Creates a learner. `from_scratch` ignores the config's `start` and `teachers`."""

    learner: str
    scenario: Scenario
    role: str
    from_scratch: bool = False


@dataclass(frozen=True)
class TrainPhase:
    """Updates learners in newly created worlds.

    Attributes:
        scenario: The scenario of the worlds.
        learners: The learners' names, by role.
        groups: Each is a fraction of the worlds, and the opponents that replace learners in them.
        settings: The hyperparameters.
        iteration: The turn or round that it belongs to.
        updates: The indices of its updates within the schedules.
        schedule_length: The number of updates that the schedules span.
        is_distillation: Whether the learners imitate their teachers.
    """

    scenario: Scenario
    learners: Mapping[str, str]
    groups: Sequence[tuple[float, Opponents]]
    settings: Settings
    iteration: int
    updates: range
    schedule_length: int
    is_distillation: bool = False

    @property
    def step_count(self) -> int:
        """The number of environment steps, summed over the worlds."""
        return len(self.updates) * self.settings.worlds * self.settings.horizon

    @property
    def schedule(self) -> list[float]:
        """The training progress at each update, from 0 to 1."""
        return [update / max(self.schedule_length - 1, 1) for update in self.updates]

    def split_updates(self, observation: str) -> Iterator[Self]:
        """Yield phases of a few seconds each, which bounds the work that an interruption loses."""
        size = _count_updates(2**21 if observation == "state" else 2**15, self.settings)
        for start in range(0, len(self.updates), size):
            yield replace(self, updates=self.updates[start : start + size])


@dataclass(frozen=True)
class SnapshotPhase:
    """Copies a learner's weights to a frozen agent.

    Attributes:
        learner: The learner's name.
        agent: The new agent's name.
        iteration: The turn or round that it belongs to.
        is_final: Whether the learner is deleted afterwards.
        is_result: Whether `train` returns the agent.
    """

    learner: str
    agent: str
    iteration: int
    is_final: bool = False
    is_result: bool = True


type Phase = InitPhase | TrainPhase | SnapshotPhase


@dataclass(frozen=True)
class Planner:
    """Generates the phases for one scenario. `learners` has the name for each role that learns."""

    config: Config
    scenario: Scenario
    learners: Mapping[str, str]

    def generate_phases(self) -> Iterator[Phase]:
        """Yield all phases in order."""
        for role, name in self.learners.items():
            yield InitPhase(name, self.scenario, role)
            if role in self.config.teachers:
                yield from self._plan_distillation(role)
        is_league = self.config.method == "league" and len(self.learners) > 1
        yield from self._plan_league() if is_league else self._plan_alternation()

    def _plan_turn(
        self, role: str, name: str, pools: Opponents, settings: Settings, steps: int, iteration: int
    ) -> Iterator[TrainPhase]:
        """Train one learner through a whole schedule, against the other roles' `pools`."""
        learners, count = {role: name}, _count_updates(steps, settings)
        groups = [(1, {other: pool for other, pool in pools.items() if other != role})]
        turn = TrainPhase(self.scenario, learners, groups, settings, iteration, range(count), count)
        return turn.split_updates(self.config.observation)

    def _plan_distillation(self, role: str) -> Iterator[Phase]:
        config, name = self.config, self.learners[role]
        pools = {
            other: [("random", 1), ("teacher", 3)] if other in config.teachers else [("random", 1)]
            for other in self.learners
        }
        settings = replace(config.a2c, learning_rate=(1e-3, 3e-5), max_gradient_norm=2.0)
        for phase in self._plan_turn(role, name, pools, settings, config.imitation_steps, 0):
            yield replace(phase, is_distillation=True)

    def _plan_alternation(self) -> Iterator[Phase]:
        """Plan the paper's method. An untrained role uses its `start`, teacher or `random`."""
        config, latest = self.config, {}
        for role, name in self.learners.items():
            latest[role] = "teacher" if role in config.teachers else "random"
            if role in config.start:
                latest[role] = f"{name}-0"
                yield SnapshotPhase(name, latest[role], 0, is_result=False)
        iteration_count = config.iterations if len(self.learners) > 1 else 1
        for iteration in range(1, iteration_count + 1):
            for role, name in self.learners.items():
                pools = {other: [(agent, 1)] for other, agent in latest.items()}
                yield from self._plan_turn(role, name, pools, config.a2c, config.steps, iteration)
                is_final = iteration == iteration_count
                latest[role] = name if is_final else f"{name}-{iteration}"
                yield SnapshotPhase(name, latest[role], iteration, is_final)

    def _plan_league(self) -> Iterator[Phase]:
        """Plan self-play, for an equilibrium, and games against past snapshots, for robustness."""
        config, learners = self.config, self.learners
        rng = np.random.default_rng(config.seed)
        snapshots: dict[str, list[str]] = {role: [] for role in learners}
        count = _count_updates(config.steps, config.a2c)
        total = config.iterations * count
        fraction = min(_SNAPSHOT_FRACTION, 0.5 / len(learners))
        settings = replace(config.a2c, worlds=max(config.a2c.worlds // 2, 4))  # for best responses

        def sample_pool(role: str) -> list[tuple[str, float]]:
            """Return `random`, the latest snapshot and one other. More would slow every step."""
            names = [*snapshots[role][-1:], *rng.permutation(snapshots[role][:-1])[:1].tolist()]
            return [("random", 1), *((name, 3) for name in names)]

        for iteration in range(1, config.iterations + 1):
            updates = range((iteration - 1) * count, iteration * count)
            joint = TrainPhase(self.scenario, learners, [], config.a2c, iteration, updates, total)
            for phase in joint.split_updates(config.observation):
                groups = [
                    (fraction, {other: sample_pool(other) for other in learners if other != role})
                    for role in learners
                ]
                yield replace(phase, groups=[(1 - fraction * len(learners), {}), *groups])
            if iteration == config.iterations:
                break
            for role, name in learners.items():
                snapshots[role].append(f"{name}-{iteration}")
                yield SnapshotPhase(name, snapshots[role][-1], iteration, is_result=False)
            pools = {role: [(names[-1], 1)] for role, names in snapshots.items()}
            for role in learners if (steps := config.response_steps) else ():
                name = f"{learners[role]}-response"
                yield InitPhase(name, self.scenario, role, from_scratch=True)
                yield from self._plan_turn(role, name, pools, settings, steps, iteration)
                snapshots[role].append(agent := f"{name}-{iteration}")
                yield SnapshotPhase(name, agent, iteration, is_final=True, is_result=False)
        for name in learners.values():
            yield SnapshotPhase(name, name, config.iterations, is_final=True)


def _count_updates(steps: int, settings: Settings) -> int:
    return -(-steps // (settings.worlds * settings.horizon))
