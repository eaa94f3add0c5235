"""A policy that a person controls with the keyboard."""

import math
from collections.abc import Iterator
from contextlib import closing, suppress
from itertools import count

import numpy as np
import pygame

from hs_envs import Clips, InputError, Scenario, record
from hs_envs.adapters.gymnasium_env import Opponent, assign_opponents
from hs_envs.common.typing import FloatArray
from hs_envs.kernel.layout import STOP_ACTION
from hs_envs.policies.pool import PoolSource, load_agent_pools
from hs_envs.policies.protocols import Observations
from hs_envs.rendering.canvas import Window, make_scenario_canvas
from hs_envs.rendering.style import BLACK, COLOURS, DEFAULT_SIZE
from hs_envs.scenarios.scenario import FPS

_DIRECTIONS = {
    **dict.fromkeys((pygame.K_RIGHT, pygame.K_d), (1, 0)),
    **dict.fromkeys((pygame.K_UP, pygame.K_w), (0, 1)),
    **dict.fromkeys((pygame.K_LEFT, pygame.K_a), (-1, 0)),
    **dict.fromkeys((pygame.K_DOWN, pygame.K_s), (0, -1)),
    pygame.K_SPACE: (0, 0),
}
_RESULT_DURATION = 0.8  # seconds for which the last frame of an episode is shown


class _QuitError(Exception):
    """The player closed the window or pressed Esc."""


class KeyboardPolicy:
    """Renders each observation, and returns the action for the keys that are held or were pressed.

    Args:
        scenario: The scenario that is played.
        agent: The name of the agent that the player controls.
        speed: The playback speed, where 1 is real time.
    """

    name = "keyboard"

    def __init__(self, scenario: Scenario, agent: str, speed: float) -> None:
        self._scenario, self._index, self._fps = scenario, scenario.names.index(agent), FPS * speed
        self._canvas = make_scenario_canvas(scenario)
        try:
            self.window = Window(DEFAULT_SIZE)
        except pygame.error as error:
            raise InputError(f"A window can't be opened: {error}.") from None
        pygame.font.init()
        self._font, self._held_keys = pygame.Font(None, 26), set[int]()
        self._episode_count, self._total_reward = 0, 0.0

    def __call__(self, observations: Observations) -> list[int]:
        """Return the action for a batch of one state observation."""
        *state, time_left = observations[0, : 4 * len(self._scenario.entities) + 1]
        agent, *others = (
            np.reshape(state, (-1, 4))[:, :2] * self._scenario.room_bank[0].position_scale
        )
        positions = np.array([*others[: self._index], agent, *others[self._index :]])
        prompt = "Press an arrow key to start. Esc quits." if time_left == 1 else ""
        while not (keys := self._show_frame(positions, time_left, prompt)) and prompt:
            pass
        x, y = np.sum([(0, 0), *{_DIRECTIONS[key] for key in keys}], axis=0)
        return [round(math.atan2(y, x) / (math.pi / 4)) % 8 if x or y else STOP_ACTION]

    def show_result(self, episode: Clips) -> None:
        """Add a finished episode to the totals, and pause on its last frame."""
        clip = episode[0]
        assert clip.rewards is not None
        reward = float(clip.rewards[:, self._index].sum())
        self._episode_count += 1
        self._total_reward += reward
        outcome = "The episode ended." if episode.facts["terminated"][0] else "Time is up."
        for _ in range(math.ceil(_RESULT_DURATION * self._fps)):
            self._show_frame(clip.positions[-1], 0, f"{outcome} Your reward: {reward:.3g}")

    def _show_frame(self, positions: FloatArray, time_left: float, message: str) -> set[int]:
        """Render one frame, and return the keys that are held or were pressed since the last."""
        surface, (width, height) = self._canvas.render_surface(positions), DEFAULT_SIZE
        entity, colour = self._scenario.entities[self._index], COLOURS[self._index % len(COLOURS)]
        totals = f"Episodes: {self._episode_count}    Reward: {self._total_reward:.3g}"
        goal = f"You are the {entity.role}, in this colour. Goal: {entity.goal_name}."
        lines = [(goal, colour, 14), (totals, (70, 70, 70), 40), (message, BLACK, height - 44)]
        for text, text_colour, top in lines:
            label = self._font.render(text, True, text_colour)
            surface.blit(label, ((width - label.width) / 2, top))
        surface.fill((170, 170, 170), (0, height - 8, width * float(time_left), 8))
        pressed_keys = set()
        for event in self.window.show(surface, self._fps):
            key = event.dict.get("key")
            if event.type in (pygame.QUIT, pygame.WINDOWCLOSE) or key == pygame.K_ESCAPE:
                raise _QuitError
            if key in _DIRECTIONS and event.type == pygame.KEYDOWN:
                self._held_keys.add(key)
                pressed_keys.add(key)
            elif key in _DIRECTIONS:
                self._held_keys.discard(key)
        return self._held_keys | pressed_keys


def play_episodes(
    scenario: Scenario, role: str | None, opponent: Opponent, speed: float, seed: int
) -> Iterator[Clips]:
    """Yield each episode when it ends, until the player quits."""
    if len(scenario.room_bank) > 1 or scenario.doors:
        raise InputError("hs play can't show a scenario that has several rooms or doors that move.")
    opponents = load_agent_pools(scenario, assign_opponents(scenario, role, opponent))
    (agent,) = set(scenario.agents) - opponents.keys()
    keyboard = KeyboardPolicy(scenario, agent, speed)
    policies: dict[str, PoolSource] = {**opponents, agent: keyboard}
    with closing(keyboard.window), suppress(_QuitError):
        for world in count():
            yield (episode := record(scenario, 1, seed, policies=policies, first_world=world))
            keyboard.show_result(episode)
