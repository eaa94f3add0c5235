"""Builds a study's directory: the public `site`, and the private `key` with the conditions."""

import hashlib
import json
import shutil
from collections.abc import Mapping
from dataclasses import dataclass
from importlib.metadata import version
from pathlib import Path
from typing import Any, Self
from urllib.parse import urlsplit

import pandas as pd

from hs_envs.common.errors import InputError
from hs_envs.common.filesystem import open_versioned_json, require_file
from hs_envs.common.typing import PathLike
from hs_envs.rendering.style import format_hex_colour
from hs_lab.output.directory import stage_directory
from hs_lab.reports.html import render_page
from hs_lab.stimuli.condition import parse_colour
from hs_lab.stimuli.stored import DATA_FILES, StoredStimulusSet
from hs_lab.study.config import ExclusionRules, StudyConfig, load_config
from hs_lab.study.hosts import JATOS_ARCHIVE, write_jatos_archive
from hs_lab.study.questions import MAX_ANSWER_LENGTH, create_task_spec

FORMAT_VERSION = 1
_WEB_DIRECTORY = Path(__file__).parent / "web"


@dataclass(frozen=True)
class Study:
    """A study that has been built.

    Attributes:
        directory: The directory that contains `site` and `key`.
        spec: The content of `site/study.json`, which configures the page.
        rules: The exclusion rules.
        stimuli: The stimulus set's tables, as copied to `key`.
    """

    directory: Path
    spec: dict[str, Any]
    rules: ExclusionRules
    stimuli: StoredStimulusSet

    @classmethod
    def open(cls, directory: PathLike) -> Self:
        """Read the study that `build_study` wrote to `directory`."""
        if not (file := Path(directory, "key", "study.json")).is_file():
            raise InputError(f"{directory} is not a study directory; run hs study build first.")
        with open_versioned_json(file, FORMAT_VERSION) as content:
            spec, rules = dict(content["spec"]), ExclusionRules(**content["exclude"])
        return cls(Path(directory), spec, rules, StoredStimulusSet.read(file.parent))

    @property
    def questions(self) -> dict[str, dict[str, Any]]:
        """The entries of `spec["questions"]`, by name."""
        return {question["name"]: question for question in self.spec["questions"]}

    @property
    def protocol(self) -> str:
        """How responses are sent: `"post"`, `"datapipe"` or `"jatos"`."""
        return str(self.spec.get("protocol", "post"))


def build_study(
    source: StudyConfig | PathLike, output_directory: PathLike, overwrite: bool = False
) -> Study:
    """Build a study.

    A rebuild keeps the `responses` directory. Its sessions remain valid as long as the clips and
    the questions are unchanged.

    Args:
        source: The study's configuration, or its TOML file.
        output_directory: Receives `site`, `key` and, for JATOS, the study archive.
        overwrite: Whether to accept an `output_directory` that is not empty.

    Returns:
        The study, as read back from `output_directory`.
    """
    config = source if isinstance(source, StudyConfig) else load_config(source)
    stimuli = StoredStimulusSet.read(config.stimuli)
    files = stimuli.manifest["file"].items()
    videos = {str(clip): _resolve_video(stimuli.directory, file) for clip, file in files}
    spec = _create_spec(config, stimuli, videos)
    key = {"format_version": FORMAT_VERSION, "release": version("heider-simmel")}
    key |= {"spec": spec, "exclude": config.exclude.to_table()}
    url = urlsplit(config.upload_url or "")
    origin = f"{url.scheme}://{url.netloc}" if url.netloc else ""
    with stage_directory(output_directory, "key", overwrite, producer="key,site") as staging:
        site = shutil.copytree(_WEB_DIRECTORY, staging / "site", copy_function=shutil.copyfile)
        for directory in site, site / "vendor":  # the installed copy may be read-only
            directory.chmod(0o755)
        for directory in site / "videos", staging / "key":
            directory.mkdir()
        for clip, video in videos.items():
            shutil.copyfile(video, site / "videos" / f"{clip}.mp4")
        for name in DATA_FILES:
            shutil.copyfile(require_file(stimuli.directory / name), staging / "key" / name)
        (site / "index.html").write_bytes(render_page("study.html", config=config, origin=origin))
        (site / "study.json").write_text(json.dumps(spec), encoding="utf-8")
        (staging / "key" / "study.json").write_text(json.dumps(key, indent=1), encoding="utf-8")
        if config.jatos:
            write_jatos_archive(site, staging / JATOS_ARCHIVE, spec["id"], config.title)
    return Study.open(output_directory)


def _resolve_video(directory: Path, file: str) -> Path:
    """Accept only an MP4 inside `directory`, so that a manifest cannot publish other files."""
    path = require_file(directory / file)
    if path.suffix != ".mp4" or not path.resolve().is_relative_to(directory.resolve()):
        raise InputError(f"The manifest's file {file} is not an MP4 inside {directory}.")
    return path


def _create_spec(
    config: StudyConfig, stimuli: StoredStimulusSet, videos: Mapping[str, Path]
) -> dict[str, Any]:
    questions = [create_task_spec(task, config.tasks, config.words) for task in config.tasks]
    questions += [question.to_spec() for question in config.questions]
    digest = hashlib.sha256()
    for clip, video in videos.items():
        if not clip.replace("-", "_").isidentifier():
            raise InputError(f"The manifest's clip name {clip!r} is not one word, like clip-0001.")
        digest.update(clip.encode() + video.read_bytes())
    for question in questions:
        # Responses are matched by this id, so `options` and `range` must remain tuples.
        identity = [question.get(key) for key in ("name", "kind", "options", "range")]
        digest.update(repr(identity).encode())
    return {
        "format_version": FORMAT_VERSION,
        "id": digest.hexdigest()[:12],
        "title": config.title,
        "consent": config.consent,
        "instructions": config.instructions,
        "catch": config.catch,
        "words": config.words,
        "responses_url": config.upload_url,
        "protocol": config.protocol,
        "datapipe": config.datapipe,
        "completion_url": config.completion_url,
        "max_text": MAX_ANSWER_LENGTH,
        "questions": questions,
        "sets": _create_set_specs(stimuli.manifest, config.practice),
        "dots": _create_dot_specs(stimuli, config.words) if "agent" in config.tasks else {},
    }


def _create_set_specs(manifest: pd.DataFrame, practice: int | tuple[str, ...]) -> list[Any]:
    """Return each set's number, practice clips and trial clips."""
    specs = []
    for number, rows in manifest.groupby("set"):
        if isinstance(practice, tuple):
            clips = list(practice)
        else:
            clips = _select_practice(manifest, rows, practice)
        for clip in set(clips) - set(manifest.index):
            raise InputError(f"practice is invalid, because the manifest has no clip {clip}.")
        if not (trials := rows.index.difference(clips).tolist()):
            raise InputError(f"Set {number} has too few clips to use {len(clips)} for practice.")
        specs.append({"number": number, "practice": clips, "trials": trials})
    return specs


def _select_practice(manifest: pd.DataFrame, set_rows: pd.DataFrame, count: int) -> list[str]:
    """Select `count` clips round-robin over conditions, from other sets if there are any."""
    candidates = manifest.drop(set_rows.index) if len(set_rows) < len(manifest) else manifest
    if len(candidates) < count:
        raise InputError(f"There are too few clips for practice = {count}: {len(candidates)}.")
    # A clip with the same source as a trial would preview that trial, so it is ranked last.
    shares_source = candidates["source"].isin(set_rows["source"])
    ranks = candidates.groupby([shares_source, "condition"]).cumcount()
    return list((ranks + len(candidates) * shares_source).sort_values(kind="stable").index[:count])


def _create_dot_specs(stimuli: StoredStimulusSet, words: Mapping[str, str]) -> dict[str, Any]:
    """Return each clip's options for `agent`, sorted by label, since entity order reveals roles."""
    entities = stimuli.entities.assign(label=stimuli.labels).sort_values(["clip", "label"])
    entities = entities[entities["clip"].isin(stimuli.manifest.index)]
    for clip in entities["clip"][entities.duplicated(["clip", "label"])]:
        raise InputError(f"The task agent needs distinct dots, but two in {clip} look the same.")
    specs: dict[str, list[dict[str, str]]] = {}
    for clip, label, colour, shape in entities[["clip", "label", "colour", "shape"]].to_numpy():
        hex_colour = format_hex_colour(parse_colour(colour))
        keys = ([] if colour.startswith("#") else [colour]) + ([] if label == colour else [shape])
        text = " ".join(words.get(key, key) for key in keys)
        specs.setdefault(clip, []).append({"label": label, "ink": hex_colour, "text": text})
    return specs
