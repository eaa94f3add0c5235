"""Executes the phases of a training plan, and serialises its state for checkpoints."""

import logging
from collections import defaultdict
from collections.abc import Callable, Mapping
from dataclasses import is_dataclass, replace
from itertools import batched
from typing import Any

import numpy as np

from hs_agents.algorithms.a2c import Learner, TrainingLoop
from hs_agents.algorithms.distillation import DistillationLearner
from hs_agents.algorithms.process_group import SINGLE_PROCESS
from hs_agents.algorithms.task import Task
from hs_agents.inference.agent import Agent, TrainedAgent, make_card
from hs_agents.loading import make_agent
from hs_agents.networks.base import Network, copy_to_arrays
from hs_agents.networks.mlp import ActorCritic
from hs_agents.networks.pixel_agent import DevicePixelPolicy, PixelAgent
from hs_agents.networks.pixel_network import IMAGE_SIZE, PixelNetwork
from hs_agents.training.config import POLICY_KEYS, Config
from hs_agents.training.plan import InitPhase, Opponents, Planner, SnapshotPhase, TrainPhase
from hs_envs.common.config import get_stored_fields
from hs_envs.common.errors import InputError, add_error_context, make_unknown_name_error
from hs_envs.common.serialization import Arrays
from hs_envs.common.validation import make_value_error
from hs_envs.kernel.layout import ACTION_COUNT
from hs_envs.policies.pool import Pool, load_agent_pools, load_pool
from hs_envs.policies.protocols import get_policy_name
from hs_envs.scenarios.builtin import SCENARIOS
from hs_envs.scenarios.scenario import Scenario, set_implicit_links
from hs_envs.simulation.loading import load_scenario
from hs_envs.simulation.worlds import Worlds

CURVE_COLUMNS = ("agent", "iteration", "steps", "reward", "loss")
_UPDATES_PER_CURVE_ROW = 32


class Trainer:
    """Runs a plan. The result depends on `config` and `group`, but not on any interruptions.

    Attributes:
        config: The configuration.
        config_json: `config` with custom scenarios in full, and policies by name or digest.
        group: The processes that train together.
        phases: The plan.
        phase_index: The index of the next phase.
        agents: The snapshots so far, by name.
        curves: Rows of `CURVE_COLUMNS`. `steps` counts all the samples that the agent trained on.
    """

    def __init__(self, config: Config, device: str = "cpu") -> None:
        self.config, self._device, self.group = config, device, SINGLE_PROCESS
        scenarios = [load_scenario(source) for source in config.scenario]
        self._pools = {key: _load_pools(config, key, scenarios) for key in POLICY_KEYS}
        planners = _make_planners(config, scenarios)
        self.phases = [phase for planner in planners for phase in planner.generate_phases()]
        pools_by_role = {
            key: {role: pool for (_, role), pool in pools.items()}
            for key, pools in self._pools.items()
        }
        self.config_json = _to_json(vars(config) | pools_by_role | {"scenario": scenarios})
        self.phase_index = 0
        self.agents: dict[str, TrainedAgent] = {}
        self.curves: list[list[Any]] = []
        self._learners: dict[str, Learner] = {}
        self._init_indices: dict[str, int] = {}  # of each learner's `InitPhase`
        self._step_counts: dict[str, int] = {}
        self._loop: TrainingLoop | None = None
        self._loop_key: TrainPhase | None = None  # the phase of `_loop`, without its updates

    def run_next_phase(self, progress_callback: Callable[[int], object]) -> None:
        """Run one phase. `progress_callback` gets the environment steps since its previous call."""
        match phase := self.phases[self.phase_index]:
            case InitPhase():
                self._loop = None  # it may hold an earlier learner of the same name
                self._create_learner(self.phase_index)
            case TrainPhase():
                self._run_train_phase(phase, progress_callback)
            case SnapshotPhase():
                self._take_snapshot(phase)
        self.phase_index += 1

    def _derive_seed(self, phase_index: int) -> int:
        return int(np.random.SeedSequence([self.config.seed, phase_index]).generate_state(1)[0])

    def _get_agent(self, key: str, scenario: Scenario, role: str) -> Any:
        """Return the role's agent in the config's `start` or `teachers`, or None."""
        pool = self._pools[key].get((scenario.name, role))
        return pool and pool.members[0]

    def _create_learner(self, phase_index: int) -> None:
        phase, seed = self.phases[phase_index], self._derive_seed(phase_index)
        assert isinstance(phase, InitPhase)
        start, teacher = (
            None if phase.from_scratch else self._get_agent(key, phase.scenario, phase.role)
            for key in ("start", "teachers")
        )
        network: Network
        if self.config.observation == "pixels":
            network = PixelNetwork(seed)
            if start:
                network.load_weights(start.weights)
        elif start:
            network = ActorCritic.from_agent(start)
        else:
            network = ActorCritic(phase.scenario.observation_size, self.config.hidden, seed)
        if teacher:
            self._learners[phase.learner] = DistillationLearner(network, teacher, self._device)
        else:
            self._learners[phase.learner] = Learner(network, self._device)
        self._init_indices[phase.learner] = phase_index

    def _run_train_phase(
        self, phase: TrainPhase, progress_callback: Callable[[int], object]
    ) -> None:
        names, settings, group = phase.learners.values(), phase.settings, self.group
        seed = self._derive_seed(self.phase_index) + (group.rank << 32)
        # Consecutive phases of one turn share their worlds, buffers and CUDA graph.
        loop_key = replace(phase, updates=range(0))
        if self._loop and self._loop_key == loop_key:
            self._loop.task.reset_worlds(seed)
        else:
            self._loop = None  # frees its memory first
            self._loop, self._loop_key = self._make_loop(phase, seed), loop_key
        learners, task = self._loop.learners, self._loop.task
        updates = self._loop.run_updates(phase.schedule, seed)
        for window in batched(updates, _UPDATES_PER_CURVE_ROW):
            steps_per_world = len(window) * settings.horizon
            for name, batch, *metrics in zip(names, task.batches, *window, strict=True):
                episodes, reward, loss = np.sum(metrics, axis=0).tolist()
                new_steps = steps_per_world * len(batch.acting) * group.size
                steps = self._step_counts[name] = self._step_counts.get(name, 0) + new_steps
                if episodes:
                    means = reward / episodes, loss / len(window)
                    self.curves.append([name, phase.iteration, steps, *means])
            progress_callback(steps_per_world * settings.worlds)
        for learner in learners:  # different processors round differently
            group.average([parameter.detach() for parameter in learner.parameters])

    def _make_loop(self, phase: TrainPhase, seed: int) -> TrainingLoop:
        learners = [self._learners[name] for name in phase.learners.values()]
        for learner in learners:
            if isinstance(learner, DistillationLearner):
                learner.is_distilling = phase.is_distillation
        world_groups = [self._make_worlds(phase, *world_group) for world_group in phase.groups]
        use_graph = all(map(_supports_cuda_graph, world_groups))
        for worlds in world_groups:
            worlds.simulator.reuses_observations = use_graph  # the next replay reads them
        task = Task(world_groups, list(phase.learners), seed, self.config.effort_cost)
        device = world_groups[0].device
        return TrainingLoop(learners, task, phase.settings, device, self.group, use_graph)

    def _make_worlds(self, phase: TrainPhase, fraction: float, opponents: Opponents) -> Worlds:
        scenario, fixed_pools = phase.scenario, self._pools["opponents"].items()
        policies: dict[str, Any] = {
            role: pool for (name, role), pool in fixed_pools if name == scenario.name
        }
        for role, members in opponents.items():
            teacher = self._get_agent("teachers", scenario, role)
            policy_by_name = {"random": "random", "teacher": teacher, **self.agents}
            policies[role] = [(policy_by_name[name], weight) for name, weight in members]
        num_worlds = max(round(fraction * phase.settings.worlds / self.group.size), 1)
        pools: dict[str, Any] = load_agent_pools(scenario, policies)
        for name, pool in pools.items():
            agent, *others = pool.members
            if self._device == "cuda" and isinstance(agent, PixelAgent) and not others:
                pools[name] = DevicePixelPolicy(agent, num_worlds, self._device)
        return Worlds(
            scenario,
            num_worlds,
            policies=pools,
            observation=self.config.observation,
            image_size=IMAGE_SIZE,
            act_every=np.resize(self.config.act_every or scenario.act_every, num_worlds),
            autoreset="same_step",
            threads=1,
            device="cuda" if self._device == "cuda" else "cpu",
        )

    def _take_snapshot(self, phase: SnapshotPhase) -> None:
        init_phase = self.phases[self._init_indices[phase.learner]]
        assert isinstance(init_phase, InitPhase)
        card = make_card(init_phase.scenario, init_phase.role)
        steps = self._step_counts.get(phase.learner, 0)
        card |= {"iteration": phase.iteration, "steps": steps, "config": self.config_json}
        weights = copy_to_arrays(self._learners[phase.learner].network.state_dict())
        self.agents[phase.agent] = make_agent(self.config.observation, weights, card)
        if phase.is_final:
            del self._learners[phase.learner], self._init_indices[phase.learner]

    def get_state(self) -> tuple[dict[str, Any], Arrays]:
        """Return a checkpoint's JSON metadata and its arrays. The keys are its file format."""
        sections = {f"agents/{name}": agent.weights for name, agent in self.agents.items()}
        for name, learner in self._learners.items():
            sections[f"learners/{name}"] = copy_to_arrays(learner.network.state_dict())
            for index, state in learner.optimizer.state_dict()["state"].items():
                sections[f"optimisers/{name}/{index}"] = copy_to_arrays(state)
        arrays = {f"{path}/{key}": a for path, s in sections.items() for key, a in s.items()}
        metadata = {
            "config": self.config_json,
            "cards": {name: agent.card for name, agent in self.agents.items()},
            "curves": self.curves,
            "done": self.phase_index,
            "origins": self._init_indices,
            "counts": self._step_counts,
        }
        return metadata, arrays

    def set_state(self, metadata: Mapping[str, Any], arrays: Arrays) -> None:
        """Restore the result of `get_state` in a new trainer that has the same config."""
        sections = defaultdict[str, Arrays](dict)
        for full_key, array in arrays.items():
            path, _, key = full_key.rpartition("/")
            sections[path][key] = array
        self.phase_index, self._step_counts = metadata["done"], metadata["counts"]
        self.curves = metadata["curves"]
        for name, card in metadata["cards"].items():
            weights = sections[f"agents/{name}"]
            self.agents[name] = make_agent(self.config.observation, weights, card)
        for name, init_index in metadata["origins"].items():
            self._create_learner(init_index)
            learner = self._learners[name]
            learner.network.load_weights(sections[f"learners/{name}"])
            for index, parameter in enumerate(learner.parameters):
                learner.load_optimizer_state(parameter, sections[f"optimisers/{name}/{index}"])


def match_stored_links(trainer: Trainer, metadata: Mapping[str, Any], device: str) -> Trainer:
    """Return a trainer with implicit links if the checkpoint has those, and else `trainer`.

    Version 0.1.0 had no other integrator, so the scenario files of its runs specify none.
    """
    if (stored := metadata["config"]["scenario"]) == trainer.config_json["scenario"]:
        return trainer
    scenarios = [set_implicit_links(load_scenario(source)) for source in trainer.config.scenario]
    if _to_json(scenarios) != stored:
        return trainer
    logging.getLogger(__name__).warning(
        'The run continues with integrator = "implicit", which its links had when it started.'
    )
    return Trainer(replace(trainer.config, scenario=scenarios), device)


def _supports_cuda_graph(worlds: Worlds) -> bool:
    """Return whether a step never synchronises. Pools and custom policies and goals do."""
    runner = worlds.policy_runner
    policy_lists = [runner.assignments[agent].policies for agent in runner.python_agents]
    return (
        worlds.device.name == "cuda"
        and not (worlds.simulator.custom_goal_agents or worlds.simulator.teams)
        and all(len(p) == 1 and isinstance(p[0], Agent | DevicePixelPolicy) for p in policy_lists)
    )


def _load_pools(config: Config, key: str, scenarios: list[Scenario]) -> dict[tuple[str, str], Pool]:
    """Load the policies of one of `POLICY_KEYS`, by scenario name and role."""
    observation = {"start": config.observation, "teachers": "state"}.get(key)
    pools = {}
    for role, source in vars(config)[key].items():
        with add_error_context(f"{key}.{role}"):
            if not (matching_scenarios := [s for s in scenarios if role in s.roles]):
                raise make_unknown_name_error("role", role, scenarios[0].roles)
            for scenario in matching_scenarios:
                pool = load_pool(source, scenario, scenario.find_agents(role)[0])
                agent, *others = pool.members
                is_compatible = isinstance(agent, TrainedAgent) and agent.observation == observation
                if observation and (others or not is_compatible):
                    expected = f"one agent trained for the observation {observation}"
                    raise make_value_error("The value", expected, source)
                pools[scenario.name, role] = pool
    return pools


def _make_planners(config: Config, scenarios: list[Scenario]) -> list[Planner]:
    """Name the learners, whose names must be unique since they become file names."""
    planners, used_names = [], set()
    for scenario in scenarios:
        if scenario.has_interactions:
            raise InputError(
                f"The scenario {scenario.name} has grabbable entities or manual doors, but the"
                f" networks have only the {ACTION_COUNT} movement actions; train it with another"
                " library, through the Gymnasium, PettingZoo or TorchRL environment."
            )
        prefix = "object-" if scenario.name == "block_object" else ""
        learners = {role: prefix + role for role in scenario.roles if role not in config.opponents}
        if not learners:
            raise InputError(f"The scenario {scenario.name} has no role to train.")
        for name in learners.values():
            if name in used_names or name.lower() == "checkpoint":
                expected = "different from checkpoint and from the other scenarios' learners"
                raise make_value_error(f"A learner's name in {scenario.name}", expected, name)
            used_names.add(name)
        planners.append(Planner(config, scenario, learners))
    return planners


def _to_json(value: Any) -> Any:
    """Serialise a config. Its dataclasses' fields are public TOML keys, and are stored as such."""
    match value:
        case Scenario() if SCENARIOS.get(value.name) == value:
            return value.name
        case Pool():
            return _to_json([*zip(map(get_policy_name, value.members), value.weights, strict=True)])
        case _ if is_dataclass(value) and not isinstance(value, type):
            return _to_json(get_stored_fields(value))
        case Mapping():
            return {key: _to_json(item) for key, item in value.items()}
        case list() | tuple():
            return [_to_json(item) for item in value]
    return get_policy_name(value) if callable(value) else value
