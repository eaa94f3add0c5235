import json
import sys
from pathlib import Path

import gymnasium as gym
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import hs_envs
from hs_envs import (
    Entity,
    InputError,
    Link,
    Room,
    Scenario,
    Worlds,
    load_scenario,
)

TOML = """
drag = 0.5
max_ticks = 40

[room]
corners = [[0, 0], [20, 0], [20, 12], [0, 12]]
doors = [[[0, 4], [0, 8]]]
extra_walls = [[[10, 0], [10, 7]]]

[[entities]]
role = "mouse"
goal = "leave"
start = [[13, 2], [18, 10]]

[[entities]]
role = "ball"
start = [5, 3]
start_speed = 4
start_heading = 90

[[links]]
first = "mouse"
second = "ball_0"
period = 20
length = 30
slack = true
"""


@pytest.fixture
def write_toml(tmp_path):
    def write(text=TOML):
        (tmp_path / "hall.toml").write_text(text, encoding="utf-8")
        return tmp_path / "hall.toml"

    return write


def test_toml_file_equals_python_definition(write_toml):
    room = Room(
        [[0, 0], [20, 0], [20, 12], [0, 12], [0, 8], [0, 4]],
        [[[0, 4], [0, 8]]],
        [[[10, 0], [10, 7]]],
    )
    mouse = Entity("mouse", "leave", start=((13, 2), (18, 10)))
    ball = Entity("ball", start=(5, 3), start_speed=4, start_heading=90)
    rope = Link("mouse", "ball_0", 20, length=30, slack=True)
    expected = Scenario("hall", [mouse, ball], room, [rope], drag=0.5, max_ticks=40)
    assert load_scenario(write_toml()) == expected
    variant_text = "\ufeff" + TOML.replace("max_ticks", "Max-Ticks").replace('"leave"', '"Leave"')
    assert load_scenario(str(write_toml(variant_text))) == expected
    assert hs_envs.load_room(write_toml()) == room
    worlds = Worlds(write_toml())
    worlds.reset()
    assert_allclose([worlds.positions[0, 1], worlds.velocities[0, 1]], [[5, 3], [0, 4]], atol=1e-12)


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("drag", "darg", "Unknown key 'darg'; did you mean drag"),
        ("start_speed", "colour", r"entities\[1\]: Unknown key 'colour'; expected one of role"),
        ('first = "mouse"', 'first = "cat"', r"links\[0\]: first must be one of .*, got 'cat'"),
        ('first = "mouse"', 'first = "ball"', "second must be a different entity"),
        ("[5, 3]", "[10.5, 3]", r"entities\[1\] \(ball_0\): start must be at least 1 from"),
        ("[5, 3]", "[[9.5, 2], [10.5, 6]]", r"entities\[1\] \(ball_0\): start .* no room"),
        ("[[13, 2], [18, 10]]", "[[4.5, 3], [5.5, 4]]", r"\(ball_0\): start .* no room"),
        ("[[13, 2], [18, 10]]", "[30, 30]", r"\(mouse_0\): start .* inside the outline"),
        ("[5, 3]", '"left"', r"entities\[1\] \(ball_0\): start must be a point"),
        ('"leave"', '"escape"', "expected one of leave, block, chase"),
        ('"leave"', '"reach"', "target must be a point"),
        ('"leave"', '"chase"\ntarget = "cat"', "target must be one of .*, got 'cat'"),
        ('role = "ball"', "", r"entities\[1\]: The key role is missing"),
        ("[0, 4], [0, 8]", "[1, 4], [1, 8]", "room: doors must be .* on one edge"),
        ("doors = [[[0, 4], [0, 8]]]", "", "goal is leave, but the room has no door"),
        ("[20, 0], [20, 12]", "[20, 12], [20, 0]", "room: corners must be in order"),
        ("0.5", '"0,5"', "drag must be a number, got '0,5'"),
        ("40", "40.5", "max_ticks must be an integer, got 40.5"),
        ("0.5", "nan", "drag must be a number .*, got nan"),
        ("40", "0", "max_ticks must be an integer >= 1, got 0"),
        ("40", "true", "max_ticks must be an integer, got True"),
        ("true", '"no"', "slack must be true or false"),
        ("0.5", "0,5", "not valid TOML.*line 2"),
        ("drag = 0.5", "version = 2", "format version 2"),
    ],
)
def test_invalid_file_error_names_file_key_and_cause(write_toml, old, new, message):
    with pytest.raises(InputError, match=rf"hall\.toml.*{message}"):
        load_scenario(write_toml(TOML.replace(old, new)))


def test_toml_file_cannot_import_code(write_toml, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("stranger.py").write_text("def goal(batch): pass")
    with pytest.raises(InputError, match="can't import"):
        load_scenario(write_toml(TOML.replace('"leave"', '"stranger:goal"')))
    assert "stranger" not in sys.modules


def test_registered_id_survives_file_deletion_and_serialises_to_json(write_toml):
    hs_envs.register("Hall-v0", path := write_toml())
    first = gym.make("HeiderSimmel/Leave-v0", scenario=path, agent="mouse").reset(seed=0)[0]
    path.unlink()
    env = gym.make("Hall-v0")
    assert_array_equal(env.reset(seed=0)[0], first)
    assert json.loads(env.spec.to_json())["kwargs"]["scenario"]["drag"] == 0.5
    del gym.registry["Hall-v0"]
