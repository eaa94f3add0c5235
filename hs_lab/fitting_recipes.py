"""Fits the pretrained interactive field models: `general` and `rollouts` for each variant."""

from pathlib import Path

from hs_envs.clips.dataset import Clips
from hs_envs.simulation.recording import record
from hs_observers.datasets import corpora
from hs_observers.models.cif.base import FieldModel
from hs_observers.models.cif.variants import create_pretraining_variant, fit_general_model

_EPISODE_COUNTS = {1: 2000, 2: 300, 5: 300}  # by act_every
_LEAVERS = ("scripted", "leaver-v0", "leaver-alt1-v0", "leaver-alt2-v0", "leaver-alt3-v0")
_BLOCKERS = tuple(name.replace("leaver", "blocker") for name in _LEAVERS)


def fit_general_recipe(name: str, directory: Path, seed: int = 0) -> FieldModel:
    """Fit the variant `name` to the public data sets in `directory`."""
    walks = list(corpora.load_walks(directory).values())
    chases, charades = corpora.load_chases(directory), corpora.load_charades(directory)
    model = fit_general_model(name, walks, chases, charades, seed)
    model.card_["fitted_to"] = (
        f"the walking groups of {', '.join(corpora.SCENES)} (Pellegrini et al. 2009; Lerner et"
        " al. 2007), the Finn Lab's chases of subtlety up to 90° without their ratings, and"
        " Triangle Charades (Roemmele et al. 2014)"
    )
    model.card_["command"] = f"hs fit {name} --recipe general -o MODEL"
    return model


def fit_rollouts_recipe(name: str, seed: int = 0) -> FieldModel:
    """Fit the variant `name` to rollouts of `leave_block` among the scripted and zoo agents."""
    pools = {"leaver": _LEAVERS, "blocker": _BLOCKERS}
    clips = Clips.concat(
        record("leave_block", count, seed + 10**6 + act_every, policies=pools, act_every=act_every)
        for act_every, count in _EPISODE_COUNTS.items()
    )
    model = create_pretraining_variant(name, seed, n_fits=1).fit(clips)
    model.card_["fitted_to"] = "leave_block between the scripted, league and alternation agents"
    model.card_["command"] = f"hs fit {name} --recipe rollouts -o MODEL"
    return model
