"""Evaluates the zoo, and rewrites the escape rates in its cards and its images in the manual.

python benchmarks/zoo.py
"""

import json
from pathlib import Path

import numpy as np

import hs_envs
from hs_agents import cross_play
from hs_agents.zoo import WEIGHTS_DIRECTORY, load_cards
from hs_lab.reports.agent_figures import plot_cross_play
from hs_lab.video.rendering import render

IMAGES = Path(__file__).parents[1] / "docs" / "images"

cards = load_cards()
for name, card in cards.items():
    role, opponent = ("leaver", "blocker") if name.startswith("leaver") else ("blocker", "leaver")
    if name.startswith("object"):
        table = cross_play({"blocker": name}, "block_object").assign(leaver="the object")
    else:
        table = cross_play({role: name, opponent: ["random", "scripted", opponent]})
    card["escape_rates"] = dict(zip(table[opponent], table["escape_rate"].round(3), strict=True))
(WEIGHTS_DIRECTORY / "cards.json").write_text(json.dumps(cards, indent=2) + "\n")

IMAGES.mkdir(exist_ok=True)
plot_cross_play(cross_play()).savefig(IMAGES / "cross-play.png", dpi=90)
clips = hs_envs.record("leave_block", 8, policies={"leaver": "leaver", "blocker": "blocker"})
joined = hs_envs.Clips.from_arrays([np.concat([c.positions for c in clips])], 10, room="paper")
render(joined, IMAGES / "pair.gif", overwrite=True)
