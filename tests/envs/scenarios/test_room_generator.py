import hashlib
import math

import numpy as np
import pytest
from scipy import ndimage

from hs_envs import InputError, Room, generate_rooms, load_rooms
from hs_envs.scenarios.reachability import find_enclosed_positions
from hs_envs.scenarios.room_generator import is_escapable_and_blockable

SQUARE = [(-8, -8), (8, -8), (8, 8), (-8, 8)]
DOOR = ((-8, -2), (-8, 2))


def find_escapes_by_flood_fill(room, plugs=()):
    """Return, for each free grid point inside the room, whether it is connected to the outside."""
    axis = np.arange(-16, 16, 0.2)
    points = np.dstack(np.meshgrid(axis, axis))
    is_free = room.compute_wall_distance(points) >= 1
    for plug in plugs:
        is_free &= np.linalg.norm(points - plug, axis=-1) >= 2
    labels, _ = ndimage.label(is_free, np.ones((3, 3)))
    return labels[is_free & room.contains(points)] == labels[0, 0]


def test_generated_rooms_are_escapable_and_blockable_by_flood_fill():
    for room in generate_rooms(25, seed=3):
        assert find_escapes_by_flood_fill(room).all()
        assert not find_escapes_by_flood_fill(room, room.door_centres).any()


def test_generator_is_seeded_and_a_larger_count_extends_the_list():
    rooms = generate_rooms(6, seed=1)
    assert generate_rooms(3, seed=1) == rooms[:3]
    assert not set(rooms) & set(generate_rooms(6, seed=2))


def test_generator_keywords_set_the_ranges():
    for room in generate_rooms(4, size=30, partitions=3, doors=(2, 2), radius=2):
        assert room.extent == (-30, -30, 30, 30)
        assert (len(room.extra_walls), len(room.doors)) == (3, 2)
        assert all(6 <= math.dist(*door) <= 8 for door in room.doors)


@pytest.mark.parametrize(
    ("keywords", "message"),
    [
        ({"count": 10_001}, r"count must be an integer in \[1, 10000\]"),
        ({"size": (20, 14)}, "size must be a range"),
        ({"doors": 0}, "doors must be a range"),
        ({"partitions": (0.5, 2)}, "partitions must be a range .* of integers"),
    ],
)
def test_generator_refuses_invalid_arguments(keywords, message):
    with pytest.raises(InputError, match=message):
        generate_rooms(**keywords)


def test_frozen_banks_are_disjoint_varied_and_unchanged():
    train, test = load_rooms("train"), load_rooms("test")
    assert (len(train), len(test), len({*train, *test})) == (1000, 100, 1100)
    assert {len(room.doors) for room in train} == {1, 2}
    assert {len(room.extra_walls) for room in train} == {0, 1, 2}
    assert len({room.extent for room in train}) > 500
    assert all(map(is_escapable_and_blockable, (train + test)[::11]))
    values = [(room.corners, room.doors, room.extra_walls) for room in train + test]
    assert hashlib.sha256(repr(values).encode()).hexdigest()[:16] == "977db8c247e21bb5"


@pytest.mark.parametrize(
    ("walls", "is_enclosed"),
    [
        ([[(0, -8), (0, 5.9)]], False),
        ([[(0, -8), (0, 6.1)]], True),
        ([[(0, -8), (2, 3)], [(0, 8), (2, -3)]], True),  # they cross
        ([[(0, -6.1), (0, -0.9)], [(0, 0.9), (0, 6.1)]], True),
    ],
)
def test_disc_is_enclosed_only_if_every_gap_is_narrower_than_it(walls, is_enclosed):
    points = np.array([(5.0, 0.3), (-5.0, 0.3)])
    assert find_enclosed_positions(Room(SQUARE, [DOOR], walls), 1, points).tolist() == [
        is_enclosed,
        False,
    ]
