"""The commands of `hs study`."""

from contextlib import suppress
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from hs_lab.cli.console import format_count, print_message, write_table
from hs_lab.cli.options import Force, OutputDirectory, Seed

_Study = Annotated[Path, Argument(help="The output directory of hs study build.")]


def build_study(
    config: Annotated[Path, Argument(help="The TOML file that names the stimuli and the tasks.")],
    output: OutputDirectory,
    force: Force = False,
) -> None:
    """Build a static website that runs the experiment.

    Publish only the subdirectory site of the output. The rest reveals the clips' conditions, and is
    needed for the analysis. If the host is JATOS, import the archive whose path is printed instead.
    """
    from hs_envs.common.filesystem import check_output_directory

    check_output_directory(output, force)  # before the slow imports
    from hs_lab.study import builder, hosts

    study = builder.build_study(config, output, force)
    spec, sets = study.spec, study.spec["sets"]
    source = f" from one of {len(sets)} sets" if len(sets) > 1 else ""
    print_message(
        f"A participant gets {len(sets[0]['trials'])} trials{source}, {len(sets[0]['practice'])}"
        f" practice clips and {spec['catch']} catch trials."
    )
    trial_clips = [clip for clip_set in sets for clip in clip_set["trials"]]
    if len(reserved := study.stimuli.manifest["condition"].drop(trial_clips)):
        counts = "; ".join(f"{n} of {name}" for name, n in reserved.value_counts().items())
        print_message(f"Reserved for practice: {counts}.")
    if study.protocol == "jatos":
        print_message("Import this archive into JATOS, which hosts the study and its responses.")
        print(output / hosts.JATOS_ARCHIVE)
        return
    destination = spec["responses_url"] or "a file that each participant saves"
    if study.protocol == "datapipe":
        destination = f"DataPipe's experiment {spec['datapipe']}, at {destination}"
    print_message(f"Responses go to {destination}.")
    print(output / "site")


def serve_study(
    study: _Study,
    port: Annotated[int, Option(min=0, max=65535, help="Use this port; 0 means any.")] = 8000,
) -> None:
    """Serve a study on this computer, for a pilot.

    It prints the address to open in a browser. Responses are saved in STUDY/responses, and are
    never sent to the host that the study is configured for.
    """
    from hs_lab.study.builder import Study
    from hs_lab.study.server import StudyServer

    with StudyServer(Study.open(study), port) as server, suppress(KeyboardInterrupt):
        print_message(f"Open this address. Responses go to {server.responses}, and Ctrl-C stops.")
        print(server.address, flush=True)
        server.serve_forever()


def simulate_responses(
    study: _Study,
    output: OutputDirectory,
    n: Annotated[
        int,
        Option("-n", "--participants", min=1, max=10_000, help="Simulate this many participants."),
    ] = 30,
    seed: Seed = 0,
    force: Force = False,
) -> None:
    """Simulate responses, to test the analysis.

    The responses are sampled from the observers' scores, and are marked as simulated.
    """
    from hs_lab.study import builder, simulation

    simulation.simulate_responses(builder.Study.open(study), output, n, seed, force)
    print_message(f"Saved {format_count(n, 'simulated participant')} in {output}.")


def analyse_responses(
    study: _Study,
    output: OutputDirectory,
    responses: Annotated[
        list[Path] | None,
        Argument(help="The response files, directories or ZIP files. [default: STUDY/responses]"),
    ] = None,
    force: Force = False,
) -> None:
    """Analyse responses, and print the condition means as CSV.

    It applies the study's exclusion rules, and writes report.html and its tables to the output
    directory.
    """
    from hs_envs.common.filesystem import check_output_directory

    check_output_directory(output, force)  # before the slow imports
    from hs_lab.study import analysis, report

    result = analysis.analyse_study(study, responses or ())
    report.save_report(result, output, force)
    write_table(result.conditions.round(4))
    is_kept = result.trials.participants["excluded"] == ""
    summary = f"{is_kept.sum()} of {len(is_kept)} {'simulated ' * result.trials.simulated}sessions"
    print_message(f"Kept {summary}; see {output / 'report.html'}.")
