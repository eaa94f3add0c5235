"""The commands `train`, `arena` and `zoo`."""

import os
from pathlib import Path
from textwrap import TextWrapper
from typing import Annotated, Literal

from typer import Argument, Option

from hs_lab.cli import options
from hs_lab.cli.console import CommandError, print_message, show_progress, write_table


def train_agents(
    directory: options.DirectoryArgument,
    config: Annotated[Path | None, Option(help="Override the preset with this TOML file.")] = None,
    preset: Annotated[
        Literal["alternation", "smooth", "league", "paper", "pixels"] | None,
        Option(help="Start from this training configuration. [default: alternation]"),
    ] = None,
    scenario: Annotated[str | None, Option(help=options.SCENARIO_HELP)] = None,
    steps: options.Steps = None,
    iterations: Annotated[
        int | None, Option(min=1, help="Train for this many iterations. [default: the preset's]")
    ] = None,
    effort_cost: Annotated[
        float | None,
        Option(min=0, help="Subtract this reward for each push. [default: the preset's]"),
    ] = None,
    seed: Annotated[int | None, Option(min=0, help="Set the random seed. [default: 0]")] = None,
    device: options.Device = "cpu",
    resume: Annotated[bool, Option("--resume", help="Resume from the checkpoint in OUT.")] = False,
) -> None:
    """Train agents with advantage actor-critic (A2C).

    Without --scenario, it trains three roles: a leaver, which tries to leave the room, a blocker,
    which tries to prevent that, and an object blocker, which keeps an object inside. OUT gets the
    agents, their learning curves and a checkpoint.

    The preset alternation trains each role in turn against the frozen other, and smooth adds a cost
    for effort. league trains both at once, also against past versions and best responses. paper is
    alternation with the pixel network of Shu et al. (2019). pixels initializes that network by
    imitating state-based agents.
    """
    from torch.distributed import is_torchelastic_launched

    from hs_agents import train

    overrides = options.drop_unset(
        scenario=scenario, steps=steps, iterations=iterations, effort_cost=effort_cost, seed=seed
    )
    with show_progress("Training agents") as update:
        result = train(
            directory, config, preset=preset, resume=resume, device=device,
            distributed=is_torchelastic_launched(), progress_callback=update, **overrides,
        )  # fmt: skip
    if os.environ.get("RANK", "0") == "0":
        print_message(f"Saved in {directory}: learning curves, {', '.join(result.agents)}.")


_Policies = Annotated[
    list[str] | None, Option(metavar="POLICY", help="Add a policy for this role. Repeatable.")
]


def evaluate_policies(
    leaver: _Policies = None,
    blocker: _Policies = None,
    policy: Annotated[
        list[str] | None, options.policy_option(help="Add a policy for any role. Repeatable.")
    ] = None,
    scenario: Annotated[str, Option(help=options.SCENARIO_HELP)] = "leave_block",
    suite: Annotated[str, Option(help="Use this fixed set of opponents for omitted roles.")] = "v0",
    episodes: Annotated[
        int | None,
        Option("-n", "--episodes", min=2, help="Run this many episodes per pair. [default: 4000]"),
    ] = None,
    seed: Annotated[int | None, Option(min=0, help="Override the suite's random seed.")] = None,
    exploit: Annotated[bool, Option("--exploit", help="Estimate exploitability instead.")] = False,
    budget: Annotated[float, Option(help="Scale the training steps of --exploit by this.")] = 1.0,
    jobs: Annotated[
        int | None, Option(min=1, help="Use this many processes to train. [default: all cores]")
    ] = None,
    output: options.ReportDirectory = None,
    force: options.Force = False,
) -> None:
    """Evaluate policies against each other, and print CSV.

    Each policy of one role plays each policy of the other (cross-play). A POLICY is random,
    scripted, an agent that hs zoo lists, a .safetensors file from hs train, or module:name. Outside
    leave_block, an omitted role is played by random and scripted.

    --exploit takes one policy for each role, and trains a best response to each. The exploitability
    is the difference between the escape rates that the two best responses achieve.
    """
    import hs_agents
    from hs_lab.output.directory import check_output_files
    from hs_lab.reports import arena

    if output is not None:
        names = arena.EXPLOIT_FILES if exploit else arena.CROSS_PLAY_FILES
        check_output_files(output, force, names)
    sources = {"leaver": leaver or [], "blocker": blocker or []}
    for role, role_sources in options.parse_role_policies(policy).items():
        sources.setdefault(role, []).extend(role_sources)
    sources = {role: role_sources for role, role_sources in sources.items() if role_sources}
    if not exploit:
        protocol = options.drop_unset(suite=suite, episodes=episodes, seed=seed)
        with show_progress("Playing") as update:
            table = hs_agents.cross_play(sources, scenario, **protocol, progress_callback=update)
        write_table(table)
        if output is not None:
            arena.save_cross_play(table, output, force)
        return

    # In leave_block, an omitted role gets the zoo agent of the same name.
    policies = {"leaver": "leaver", "blocker": "blocker"} if scenario == "leave_block" else {}
    for role, specs in sources.items():
        if len(specs) > 1:
            raise CommandError(f"--exploit takes one policy for each role, got {specs} for {role}.")
        policies[role] = specs[0]
    with show_progress("Training best responses") as update:
        result = hs_agents.exploit(
            policies, scenario, budget=budget, jobs=jobs or -1, progress_callback=update
        )
    write_table(result.candidates)
    if output is not None:
        arena.save_exploitability(result, policies, budget, output, force)
    interval = f"95% interval {result.low:.3f} to {result.high:.3f}"
    summary = f"Exploitability: {result.exploitability:.3f} ({interval})."
    if result.exploitability < 0:
        summary += " A negative value means that the best responses were too weak."
    print_message(summary)


def list_pretrained_agents(
    name: Annotated[str | None, Argument(help="Show only this agent. [default: all]")] = None,
) -> None:
    """List the pretrained agents.

    For each agent, it prints the training method, the command that reproduces it, and the leaver's
    escape rate with each opponent. A name without a version, such as leaver, means the latest.
    """
    from hs_agents.zoo import load_cards
    from hs_envs.common.errors import make_unknown_name_error

    cards = load_cards()
    if name is not None:
        if not (versions := [key for key in cards if name in (key, key.rpartition("-v")[0])]):
            raise make_unknown_name_error("zoo agent", name, cards)
        latest = max(versions, key=lambda key: int(key.rpartition("-v")[2]))
        cards = {latest: cards[latest]}
    wrapper = TextWrapper(100, "  ", " " * 11, break_on_hyphens=False)
    blocks = []
    for agent, card in cards.items():
        rates = ", ".join(f"{other} {rate:.2f}" for other, rate in card["escape_rates"].items())
        rows = {"Made by": card["made"], "Remake": card["command"], "Escapes": rates}
        blocks.append("\n".join([agent, *(wrapper.fill(f"{k:<9}{v}") for k, v in rows.items())]))
    print("\n\n".join(blocks))
