"""Stimulus sets: videos, clips and a manifest, generated from an experimental design."""

from hs_lab.stimuli.condition import Condition
from hs_lab.stimuli.design import Design, load_design
from hs_lab.stimuli.generation import make
from hs_lab.stimuli.objectives import At, Span, Split
from hs_lab.stimuli.paper import make_paper_design, paper_set
from hs_lab.stimuli.searching import search
from hs_lab.stimuli.stimulus_set import StimulusSet
from hs_lab.video.transforms import as_dots, mirror, reverse, swap

__all__ = [
    "At",
    "Condition",
    "Design",
    "Span",
    "Split",
    "StimulusSet",
    "as_dots",
    "load_design",
    "make",
    "make_paper_design",
    "mirror",
    "paper_set",
    "reverse",
    "search",
    "swap",
]
