"""Runs a simulator with policies in the loop."""

from collections.abc import Mapping
from functools import partial

from hs_envs.common.typing import Array, BoolArray
from hs_envs.kernel import layout
from hs_envs.policies.assignment import PolicyAssignment
from hs_envs.policies.builtin import RandomPolicy, ScriptedPolicy
from hs_envs.policies.pool import Pool
from hs_envs.policies.protocols import Capabilities
from hs_envs.rendering.camera import get_image_shape
from hs_envs.simulation.simulator import Simulator


class PolicyRunner:
    """Runs the policies in `pools`, by agent name. Those agents are last on the agent axis.

    Attributes:
        assignments: The policies of each such agent, by its index on the agent axis.
        python_agents: The agents whose policies are called from Python, not inside the kernel.
        varying_agents: The agents whose assignment needs a `reset_worlds` call at each reset.
    """

    def __init__(
        self, simulator: Simulator, pools: Mapping[str, Pool], caller_observes_state: bool
    ) -> None:
        self._simulator, self._caller_observes_state = simulator, caller_observes_state
        world_count, device = simulator.world_count, simulator.device
        self.assignments = {
            simulator.agents.index(agent): PolicyAssignment(
                pool, world_count, device, simulator.action_count
            )
            for agent, pool in pools.items()
        }
        self._assign_controllers()

    def _assign_controllers(self) -> None:
        """Run `random` and `scripted` inside the kernel, which saves a call and an observation."""
        simulator = self._simulator
        types = [layout.EXTERNAL_CONTROLLER] * len(simulator.agents)
        self.python_agents: list[int] = []
        for agent, assignment in self.assignments.items():
            policy = assignment.policies[0] if assignment.is_constant else None
            name = simulator.agents[agent]
            if type(policy) is RandomPolicy:
                types[agent] = layout.RANDOM_CONTROLLER
            elif type(policy) is ScriptedPolicy and policy.controls_agent(simulator.scenario, name):
                types[agent] = layout.SCRIPTED_CONTROLLER
            else:
                self.python_agents.append(agent)
                if simulator.is_extended and assignment.defer_scripts(simulator.scenario, name):
                    types[agent] = layout.MIXED_CONTROLLER
        self.varying_agents = [a for a in self.python_agents if not self.assignments[a].is_constant]
        caller_count = len(types) - len(self.assignments) if self._caller_observes_state else 0
        simulator.set_controllers(types, max(self.python_agents, default=caller_count - 1) + 1)

    def replace_pools(self, pools: Mapping[str, Pool]) -> None:
        """Sample the named agents' policies from new pools, from each world's next episode on."""
        for name, pool in pools.items():
            agent = self._simulator.agents.index(name)
            self.assignments[agent].replace_pool(pool, self._simulator.compute_agent_seeds(agent))
        self._assign_controllers()

    def run_tick(self, done: BoolArray, later_phases: int) -> bool:
        """Call the Python policies, and then `Simulator.run_tick`."""
        simulator = self._simulator
        for agent in self.python_agents:
            self.assignments[agent].act(
                partial(self._get_observations, agent), simulator.compute_agent_seeds(agent),
                simulator.state.tick, simulator.actions[agent], simulator.state.push[agent],
            )  # fmt: skip
        return simulator.run_tick(done, later_phases)

    def _get_observations(self, agent: int, capabilities: Capabilities) -> Array:
        size = capabilities.image_size
        settings = capabilities.egocentric if size is None else get_image_shape(size)
        if settings is None:
            return self._simulator.observations[agent]  # type: ignore[no-any-return]
        return self._simulator.sense([agent], settings)[0]  # type: ignore[no-any-return]

    def reset_worlds(self, mask: BoolArray, keep_flags: int = 0) -> None:
        """Start new episodes and observe. `mask` is (worlds,), or (2, worlds) as `done` is."""
        done = mask if mask.ndim == 2 else mask[None].repeat(2, 0)
        self._simulator.run_phases(layout.RESET_DONE | layout.OBSERVE | keep_flags, done)
        if self.varying_agents and done.any():
            self.reset_policies(done[0] | done[1])

    def reset_policies(self, mask: BoolArray) -> None:
        """Sample policies for the worlds in `mask`, which have started a new episode."""
        for agent in self.varying_agents:
            self.assignments[agent].reset_worlds(self._simulator.compute_agent_seeds(agent), mask)
        if any(self.assignments[agent].is_constant for agent in self.varying_agents):
            self._assign_controllers()
