"""The command `hs play`."""

from pathlib import Path

import pygame
import pytest

from hs_envs import load_clips
from hs_envs.rendering.canvas import Window


@pytest.fixture
def frame_events(monkeypatch):
    """Return a queue with one list of key events for each frame. When it is empty, Esc is sent."""
    monkeypatch.setenv("SDL_VIDEODRIVER", "dummy")
    frames, show = [], Window.show

    def show_with_events(window, surface, fps):
        for kind, key in frames.pop(0) if frames else [(pygame.KEYDOWN, pygame.K_ESCAPE)]:
            pygame.event.post(pygame.Event(kind, key=key))
        return show(window, surface, 0)

    monkeypatch.setattr(Window, "show", show_with_events)
    return frames


def test_keys_become_actions_and_finished_episodes_are_saved(hs, frame_events):
    down, up = pygame.KEYDOWN, pygame.KEYUP
    frame_events += [[], [], [(down, pygame.K_LEFT)], [(down, pygame.K_w)], [(up, pygame.K_LEFT)]]
    frame_events += [[(up, pygame.K_w)], [(down, pygame.K_DOWN), (up, pygame.K_DOWN)]]
    hs("play --role blocker --opponent random --max-ticks 5 -o played.parquet")
    clips = load_clips("played.parquet")
    assert clips.facts["policies"].tolist() == ["random,keyboard"]
    assert clips[0].actions[:, 1].tolist() == [4, 3, 2, 8, 6, -1]


@pytest.mark.usefixtures("frame_events")
def test_quitting_before_an_episode_ends_saves_nothing(hs):
    assert "nothing was saved" in hs("play -o played.parquet").err
    assert not Path("played.parquet").exists()
