"""The configuration of a training run, its presets, and its TOML file."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Annotated, Any, Self

from msgspec import Meta

from hs_agents.algorithms.settings import Settings
from hs_envs.common.config import (
    normalize_keys,
    read_toml,
    resolve_relative_paths,
    validate_dataclass_keys,
    validate_fields,
)
from hs_envs.common.errors import add_error_context
from hs_envs.common.filesystem import require_file
from hs_envs.common.typing import PathLike
from hs_envs.common.validation import as_tuple, make_value_error, validate_choice, validate_int
from hs_envs.scenarios.scenario import MAX_TICKS

FORMAT_VERSION = 1
POLICY_KEYS = ("opponents", "start", "teachers")
"""The fields of `Config` that map roles to policies."""
_CHOICES = {"method": ("alternation", "league"), "observation": ("state", "pixels")}


@dataclass(frozen=True)
class Config:
    """A training run, which trains one network for each role that has no entry in `opponents`.

    The fields are the keys of a config file. Checkpoints and model cards store them too.

    Attributes:
        scenario: A name, a file or a `Scenario`, or a list of them.
        method: In `"alternation"`, each role in turn learns against frozen copies of the others. In
            `"league"`, all learn at once, against each other, past snapshots and best responses.
        steps: The environment steps in each turn of alternation, or each round of the league.
        iterations: The number of turns for each role, or of rounds. It is 1 for one learner.
        seed: The seed of the networks, the worlds and the action sampling.
        observation: `"state"`, or `"pixels"` for the paper's network.
        hidden: The widths of the hidden layers of a network for state observations.
        act_every: Action intervals, assigned to the worlds cyclically. The default is the
            scenario's.
        response_steps: The steps for each best response that joins the league after a round.
        opponents: By role, a fixed policy or pool.
        start: By role, an agent whose weights initialise the network.
        teachers: By role, a state agent that is first distilled into the pixel network.
        imitation_steps: The steps of that distillation, against the other teachers and `random`.
        a2c: The hyperparameters.
        effort_cost: The reward that a learner loses for an action, per unit of (Δv / push)², where
            Δv is the change in velocity that the action causes.
    """

    scenario: Any = "leave_block"
    method: str = "alternation"
    steps: Annotated[int, Meta(ge=1, le=10**12)] = 10_000_000
    iterations: Annotated[int, Meta(ge=1, le=1000)] = 3
    seed: Annotated[int, Meta(ge=0)] = 0
    observation: str = "state"
    hidden: tuple[int, ...] = (64, 64)
    act_every: tuple[int, ...] = ()
    response_steps: Annotated[int, Meta(ge=0, le=10**12)] = 5_000_000
    opponents: Mapping[str, Any] = field(default_factory=dict)
    start: Mapping[str, Any] = field(default_factory=dict)
    teachers: Mapping[str, Any] = field(default_factory=dict)
    imitation_steps: Annotated[int, Meta(ge=0, le=10**12)] = 500_000
    a2c: Settings = field(default_factory=Settings)
    effort_cost: Annotated[float, Meta(ge=0, le=1e6)] = 0.0

    def __post_init__(self) -> None:
        fields = vars(self)
        for key in "steps", "response_steps", "imitation_steps":
            if isinstance(fields[key], float) and fields[key].is_integer():  # such as 1e7
                fields[key] = int(fields[key])
        validate_fields(self)
        for key, choices in _CHOICES.items():
            fields[key] = validate_choice(key, fields[key], choices)
        for key, maximum in ("hidden", 2048), ("act_every", MAX_TICKS):
            fields[key] = tuple(validate_int(key, n, 1, maximum) for n in as_tuple(fields[key]))
        fields["scenario"] = as_tuple(self.scenario)
        if not self.scenario:
            raise make_value_error("scenario", "a scenario or a non-empty list", self.scenario)
        for key in POLICY_KEYS:
            if not isinstance(fields[key], Mapping):
                raise make_value_error(key, "a table of roles and policies", fields[key])
        if self.teachers and self.observation != "pixels":
            expected = "'pixels' if teachers is given (for the state, use start)"
            raise make_value_error("observation", expected, self.observation)

    def apply_overrides(self, **overrides: Any) -> Self:
        """Replace some fields.

        Args:
            **overrides: The new values. `a2c` may be a table of only the settings that change.

        Returns:
            A modified copy.
        """
        overrides = validate_dataclass_keys(Config, overrides)
        if not isinstance(a2c := overrides.get("a2c", self.a2c), Settings):
            with add_error_context("a2c"):
                overrides["a2c"] = replace(self.a2c, **validate_dataclass_keys(Settings, a2c))
        return replace(self, **overrides)


_ACTION_INTERVALS = (2, 5, 10, 15)  # the paper's animacy levels, other than full animacy
_PAPER_SCENARIOS = ("leave_block", "block_object")
PIXEL_SETTINGS = Settings(32, 10, learning_rate=(3e-4, 3e-5), entropy_bonus=(0.03, 0.01))
_ALTERNATION = Config(_PAPER_SCENARIOS, steps=6_000_000, act_every=(1, 1, 1, 1, *_ACTION_INTERVALS))
PRESETS = {
    "alternation": _ALTERNATION,
    "smooth": replace(_ALTERNATION, effort_cost=0.02),  # chosen by benchmarks/effort.py
    "league": Config(
        method="league",
        steps=25_000_000,
        iterations=8,
        hidden=(64, 64, 64),
        act_every=(*[1] * 28, *_ACTION_INTERVALS),
        a2c=Settings(1024, discount=0.99, learning_rate=(1e-2, 1e-4), entropy_bonus=(0.15, 0.04)),
    ),
    "paper": Config(_PAPER_SCENARIOS, observation="pixels", a2c=replace(PIXEL_SETTINGS, trace=1.0)),
    "pixels": Config(
        observation="pixels",
        steps=50_000,
        iterations=1,
        teachers={"leaver": "leaver-alt3-v0", "blocker": "blocker-alt3-v0"},
        a2c=replace(PIXEL_SETTINGS, learning_rate=(3e-5, 0)),
    ),
}


def load_config(
    source: Config | PathLike | None = None, preset: str | None = None, **overrides: Any
) -> Config:
    """Return a preset, overridden first by the TOML file `source` and then by `overrides`.

    The preset is `preset`, or else the file's `preset`, or else `"alternation"`. If `source` is a
    `Config`, it is used instead of a preset.
    """
    if isinstance(source, Config):
        return source.apply_overrides(**overrides)
    if source is None:
        return _override_preset(preset, overrides)
    table = read_toml(path := require_file(source), FORMAT_VERSION)
    with add_error_context(path):
        file_preset = table.pop("preset", preset)
        if preset and file_preset != preset:
            raise make_value_error("preset", f"omitted or the requested {preset!r}", file_preset)
        for key in table.keys() & {"scenario", *POLICY_KEYS}:
            table[key] = resolve_relative_paths(path.parent, table[key])
        _override_preset(file_preset, table)  # so that only the file's errors name the file
    return _override_preset(file_preset, table | overrides)


def _override_preset(preset: str | None, overrides: Mapping[str, Any]) -> Config:
    config = PRESETS[validate_choice("preset", preset or "alternation", PRESETS)]
    overrides = normalize_keys(overrides)
    if "scenario" in overrides:  # the paper's action intervals only apply to its scenarios
        config = replace(config, act_every=())
    if str(overrides.get("observation")).lower() == "pixels" and config.observation != "pixels":
        config = replace(config, a2c=PIXEL_SETTINGS)
    return config.apply_overrides(**overrides)
