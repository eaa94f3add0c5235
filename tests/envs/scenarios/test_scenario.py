"""Impossible rooms, bodies, teams and fixtures are refused on loading, with the key and cause."""

import pytest

from hs_envs import InputError, Worlds, load_scenario

SQUARE = [(-8, -8), (8, -8), (8, 8), (-8, 8)]
OPEN_ROOM = {"corners": SQUARE, "doors": [[(-8, -2), (-8, 2)]]}
SEALED_ROOM = OPEN_ROOM | {"extra_walls": [[(-7, -8), (-7, 8)]]}
TINY_ROOM = {"corners": [(0, 0), (3, 0), (3, 3), (0, 3)], "doors": [[(0, 0), (3, 0)]]}
LEAVER, BLOCKER = {"role": "leaver", "goal": "leave"}, {"role": "blocker", "goal": "block"}


def make_team(*members, name="red"):
    return {"name": name, "members": members}


@pytest.mark.parametrize(
    ("leaver", "keys", "message"),
    [
        ({}, {"rooms": "tran"}, "Unknown rooms 'tran'"),
        ({}, {"rooms": []}, r"number of rooms must be an integer in \[1, 10000\]"),
        ({}, {"rooms": [OPEN_ROOM, {"corners": SQUARE}]}, r"rooms\[1\] has no door wider than 2"),
        ({}, {"rooms": [OPEN_ROOM, SEALED_ROOM]}, r"walls of rooms\[1\] leave no gap wider than 2"),
        ({}, {"room": SEALED_ROOM}, "walls of the room leave no gap"),
        ({}, {"rooms": [OPEN_ROOM] * 20 + [TINY_ROOM]}, r"no room to fit in rooms\[20\]"),
        ({"radius": 0}, {}, r"entities\[0\]: radius must be a number >= 0.1"),
        ({"radius": 1.6}, {}, "no door wider than 3.2, which is twice its radius"),
        ({"radius": 1.4, "start": [6.8, 0]}, {}, "start must be at least 1.4 from every wall"),
        ({"mass": -1}, {}, "mass must be a number >="),
        ({"mass": 0.001}, {"entities": [BLOCKER | {"mass": 2}]}, "mass must be at most 1000 times"),
        ({"drag": float("nan")}, {}, "drag must be a number"),
        ({"radius": 1.4}, {"links": [{"first": 0, "second": 1, "length": 2}]}, "two radii, 2.4"),
        ({"reward": "bonus"}, {}, "reward must be a function, or a name in goals="),
        ({}, {"teams": [make_team("ghost")]}, r"teams\[0\] \(red\): members: Unknown agent"),
        ({}, {"teams": [make_team()]}, "members must be a non-empty list"),
        ({}, {"teams": [make_team("leaver", "blocker")]}, "goal block opposes it"),
        ({}, {"teams": [make_team("leaver"), make_team("leaver_0", name="b")]}, "in the team red"),
        ({}, {"regions": [{"name": "a", "centre": [0, 0]}]}, "both centre and radius"),
        ({"start": "hall"}, {}, "start must be a point, a box or a region's name"),
        ({}, {"doors": [{"index": 1}]}, r"doors\[0\]: the room: index must be less than"),
        ({}, {"doors": [{"switch": "plate"}]}, "switch must be the name of one of the regions"),
        ({}, {"starts": "fair"}, "Unknown starts 'fair'"),
        (
            {"start": [-6, 6]},
            {"starts": "contested", "entities": [BLOCKER | {"start": [6, -6]}]},
            "starts is contested, but",
        ),
    ],
)
def test_impossible_scenario_error_names_key_and_cause(leaver, keys, message):
    entities = [LEAVER | leaver, *keys.get("entities", [BLOCKER])]
    with pytest.raises(InputError, match=message):
        load_scenario(keys | {"entities": entities})


@pytest.mark.parametrize(
    ("scenario", "keywords", "message"),
    [
        ("reach", {"starts": "contested"}, "needs an agent whose goal is block or chase"),
        ("help", {"observation": "egocentric", "ray_count": 257}, "ray_count must be .* <= 256"),
        ("help", {"sight_radius": 5}, "sight_radius must be omitted unless observation is ego"),
    ],
)
def test_invalid_keyword_error_names_it(scenario, keywords, message):
    with pytest.raises(InputError, match=message):
        Worlds(scenario, **keywords)


def test_room_files_are_relative_to_the_scenario_file(tmp_path):
    (tmp_path / "room.toml").write_text(f"corners = {[list(corner) for corner in SQUARE]}")
    (tmp_path / "walk.toml").write_text('rooms = ["room.toml"]\nentities = [{role = "ball"}]')
    assert load_scenario(tmp_path / "walk.toml").room_bank[0].extent == (-8, -8, 8, 8)
