from . import torchrl
from .evaluation.arena import cross_play
from .evaluation.exploitability import exploit
from .inference.agent import Agent
from .loading import load
from .training.config import Config
from .training.runner import train

__all__ = ["Agent", "Config", "cross_play", "exploit", "load", "torchrl", "train"]
