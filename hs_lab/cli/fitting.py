"""The commands `fit` and `synthesize`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

from typer import Argument, Option

import hs_observers
from hs_lab.cli.console import CommandError, format_count, print_message, show_progress
from hs_lab.cli.options import ClipsOutput, Force, Seed, drop_unset, output_option
from hs_lab.cli.reader_options import ReaderOptions, add_reader_options

if TYPE_CHECKING:
    from hs_observers.models.cif.base import FieldModel, FieldObserver


@add_reader_options
def fit_observer(
    observer: Annotated[
        str, Argument(help="The model: physics, space, cif, cif-paper, cif-hmm or cif-single.")
    ],
    output: Annotated[Path, output_option(help="Write the model to this .safetensors file.")],
    files: Annotated[
        list[Path] | None, Argument(metavar="FILE", help="The files of training clips.")
    ] = None,
    physics: Annotated[
        str | None, Option(help="For space, use this physics model. [default: the pretrained one]")
    ] = None,
    fields: Annotated[
        int | None, Option(help="For cif, fit this many sub-interactions. [default: 15]")
    ] = None,
    step: Annotated[
        float | None,
        Option(help="For cif, set the time step in seconds. [default: 0.2; paper's room: 0.05]"),
    ] = None,
    ratings: Annotated[
        Path | None, Option(help="For cif, calibrate to this table with columns clip and rating.")
    ] = None,
    rating_range: Annotated[
        tuple[float, float], Option("--range", help="Set the ratings for no and full interaction.")
    ] = (0, 1),
    start: Annotated[
        str | None, Option(help="For cif, only calibrate this fitted model. Requires --ratings.")
    ] = None,
    recipe: Annotated[
        Literal["general", "rollouts"] | None, Option(help="For cif, refit this pretrained model.")
    ] = None,
    seed: Seed = 0,
    force: Force = False,
    *,
    reader: ReaderOptions,
) -> None:
    """Fit an observer to clips, and save it for hs observe.

    physics learns how objects move. space is fitted to clips whose column class is hh (two agents),
    ho (an agent and an object) or oo (two objects). The cif (conditional interactive field) models
    are fitted to pairs that interact, and treat each FILE as a separate corpus.

    --recipe general reads the public data sets from the directory FILE, or from HS_DATA. --recipe
    rollouts simulates its own clips and takes no FILE.
    """
    from hs_envs.common.errors import make_unknown_name_error
    from hs_envs.common.filesystem import check_writable
    from hs_observers.pretrained import CIF_NAMES

    if observer == "intention":
        raise CommandError("intention has no parameters to fit; use it directly with hs observe.")
    if observer not in (choices := ("physics", "space", *CIF_NAMES)):
        raise make_unknown_name_error("observer to fit", observer, choices)
    given = drop_unset(physics=physics, fields=fields, step=step, ratings=ratings)
    _check_options(observer, {*given, *drop_unset(start=start, recipe=recipe)})
    check_writable(output, force)
    model: Any
    if recipe:
        model = _fit_recipe(observer, recipe, files or [], seed)
    elif not files:
        raise CommandError("FILE is required, unless --recipe is given.")
    elif observer == "space":
        model = hs_observers.Space(physics or "physics").fit(reader.read_clips(files))
    elif observer == "physics":
        clips, model = reader.read_clips(files), hs_observers.Physics(random_state=seed)
        with show_progress("Fitting physics") as update:
            model.fit(clips, progress_callback=update)
    else:
        from hs_observers.models.cif.variants import create_variant

        groups = [files] if ratings or reader.one_clip else [[file] for file in files]
        corpora = [reader.read_clips(group) for group in groups]
        targets = hs_observers.read_ratings(ratings, corpora[0], rating_range) if ratings else None
        parameters = drop_unset(n_fields=fields, step=step, random_state=seed)
        model = create_variant(observer, **parameters)
        if start:
            expected_kind = model.kind
            model = _load_field_observer(start, "--start").select_model(corpora[0])
            if model.kind != expected_kind:
                raise CommandError(f"--start must be a {expected_kind} model, got a {model.kind}.")
        else:
            model.fit(corpora[0] if ratings else corpora, targets)
        # `fit` does not calibrate if every rating is 0 or 1.
        if start or (ratings and "calibrated_on" not in model.card_):
            model.calibrate(corpora[0], targets)
        model.card_["calibrated_to" if start else "fitted_to"] = ", ".join(f.name for f in files)
    model.save(output, force)
    print_message(f"Saved {output}.")


def _check_options(observer: str, given: set[str]) -> None:
    """Raise if an option that was given does not apply to `observer` or to the other options."""
    context = observer
    if observer in ("physics", "space"):
        allowed = {"physics"} if observer == "space" else set()
    elif "recipe" in given:
        allowed, context = {"recipe"}, "with --recipe"
    elif "start" in given:
        if "ratings" not in given:
            raise CommandError("--start requires --ratings.")
        allowed, context = {"start", "ratings"}, "with --start"
    else:
        allowed = {"step", "ratings"} if observer == "cif-single" else {"fields", "step", "ratings"}
    for name in sorted(given - allowed):
        raise CommandError(f"--{name} is not an option for fitting {context}.")


def _fit_recipe(name: str, recipe: str, paths: list[Path], seed: int) -> FieldModel:
    from hs_lab.fitting_recipes import fit_general_recipe, fit_rollouts_recipe
    from hs_observers.datasets.corpora import get_data_directory

    if recipe == "rollouts" and not paths:
        return fit_rollouts_recipe(name, seed)
    if recipe == "rollouts" or len(paths) > 1:
        expected = "no FILE" if recipe == "rollouts" else "one directory as FILE"
        raise CommandError(f"--recipe {recipe} takes {expected}, got {', '.join(map(str, paths))}.")
    if (directory := get_data_directory(*paths)) is None:
        raise CommandError("--recipe general requires the data directory as FILE or in HS_DATA.")
    return fit_general_recipe(name, directory, seed)


def _load_field_observer(source: str, flag: str) -> FieldObserver:
    from hs_observers.models.cif.base import FieldObserver

    if not isinstance(observer := hs_observers.load(source), FieldObserver):
        raise CommandError(f"{flag} must be an interactive field model, such as cif, got {source}.")
    return observer


def synthesize_clips(
    output: ClipsOutput,
    n: Annotated[int, Option("-n", "--clips", min=1, help="Sample this many of each kind.")] = 10,
    seconds: Annotated[float, Option(help="Set the duration of each clip in seconds.")] = 20,
    kind: Annotated[
        Literal["both", "interactive", "non-interactive"], Option(help="Sample this kind of clip.")
    ] = "both",
    observer: Annotated[str, Option(help="Sample from this cif model: a name or a file.")] = "cif",
    fps: Annotated[float, Option(help="Set the frame rate in frames per second.")] = 30,
    seed: Seed = 0,
    force: Force = False,
) -> None:
    """Sample clips of two entities from a model of interaction.

    The model is a conditional interactive field (cif; Shu et al. 2018). It generates both pairs
    that interact and pairs that do not.
    """
    from hs_envs import Clips
    from hs_envs.clips.saving import check_can_save

    check_can_save(output, force)
    model = _load_field_observer(observer, "--observer")
    labels = (True, False) if kind == "both" else (kind == "interactive",)
    parts = (model.sample(n, seconds, interactive=label, fps=fps, seed=seed) for label in labels)
    clips = Clips.concat(parts)
    clips.save(output, force)
    print_message(f"Saved {format_count(len(clips), 'clip')} in {output}.")
