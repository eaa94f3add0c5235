from .adapters.pettingzoo_env import env, parallel_env
from .adapters.registration import register
from .clips.dataset import Clip, Clips
from .clips.io.loading import load_clips
from .common.errors import InputError
from .policies.loading import load_policy
from .policies.protocols import Policy
from .scenarios.builtin import SCENARIOS
from .scenarios.entity import Batch, Entity, Link, Team
from .scenarios.fixtures import Door, Region
from .scenarios.loading import load_room, load_rooms
from .scenarios.room import PAPER_ROOM, Room
from .scenarios.room_generator import generate_rooms
from .scenarios.scenario import Scenario
from .simulation.loading import load_scenario
from .simulation.recording import record
from .simulation.state import State
from .simulation.worlds import Worlds

__all__ = [
    "PAPER_ROOM", "SCENARIOS", "Batch", "Clip", "Clips", "Door", "Entity", "InputError", "Link",
    "Policy", "Region", "Room", "Scenario", "State", "Team", "Worlds", "env", "generate_rooms",
    "load_clips", "load_policy", "load_room", "load_rooms", "load_scenario", "parallel_env",
    "record", "register",
]  # fmt: skip
