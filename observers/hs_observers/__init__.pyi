from .base import Judgement, Observer, Scores, SupportsObserve
from .benchmark.ratings import read_ratings
from .benchmark.runner import run_benchmark
from .datasets.groups import walking_pairs
from .loading import load
from .models.cif.model import CIF
from .models.cif.paper import PaperCIF
from .models.intention import Intention
from .models.kinematics import Kinematics
from .models.physics.model import Physics
from .models.planner.model import Planner
from .models.planner.participant import Participant
from .models.space import Space
from .pairing import pairs_of, swap_partners
from .readers import read_charades, read_clips, read_eth_ucy
from .tracking.video import trace_video

__all__ = [
    "CIF", "Intention", "Judgement", "Kinematics", "Observer", "PaperCIF", "Participant", "Physics",
    "Planner", "Scores", "Space", "SupportsObserve", "load", "pairs_of", "read_charades",
    "read_clips", "read_eth_ucy", "read_ratings", "run_benchmark", "swap_partners", "trace_video",
    "walking_pairs",
]  # fmt: skip
