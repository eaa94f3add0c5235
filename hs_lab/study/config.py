"""A study's configuration file. Its TOML keys are the fields of `StudyConfig`."""

import re
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Annotated, Any
from urllib.parse import urlsplit

from msgspec import Meta

from hs_envs.common import config
from hs_envs.common.errors import InputError, add_error_context
from hs_envs.common.filesystem import read_text, require_file
from hs_envs.common.typing import PathLike
from hs_envs.common.validation import (
    as_tuple,
    make_value_error,
    validate_choice,
    validate_int,
    validate_string,
)
from hs_lab.study import hosts
from hs_lab.study.questions import TASKS, WORDS, Question

FORMAT_VERSION = 1


@dataclass(frozen=True)
class ExclusionRules:
    """The criteria by which the analysis excludes participants and trials: the `[exclude]` table.

    Attributes:
        unfinished: Whether to exclude sessions that did not reach the end.
        catch: The minimum accuracy on catch trials.
        dropped_frames: The maximum fraction of a trial's frames that may be dropped.
        hidden: Whether to exclude trials during which the page was hidden.
        fastest: The minimum response time, in seconds from the end of the clip.
        lost_trials: The maximum fraction of a participant's trials that may be excluded or missing.
        participants: The ids of other participants to exclude.
    """

    unfinished: bool = True
    catch: Annotated[float, Meta(ge=0, le=1)] = 0.75
    dropped_frames: Annotated[float, Meta(ge=0, le=1)] = 0.1
    hidden: bool = True
    fastest: Annotated[float, Meta(ge=0, le=60)] = 0.0
    lost_trials: Annotated[float, Meta(ge=0, le=1)] = 0.5
    participants: tuple[str, ...] = ()

    def __post_init__(self) -> None:
        config.validate_fields(self)
        vars(self)["participants"] = tuple(map(str, as_tuple(self.participants)))

    def to_table(self) -> dict[str, Any]:
        """Return the `exclude` entry of `key/study.json`, which has the keys of the TOML table."""
        return {
            "unfinished": self.unfinished,
            "catch": self.catch,
            "dropped_frames": self.dropped_frames,
            "hidden": self.hidden,
            "fastest": self.fastest,
            "lost_trials": self.lost_trials,
            "participants": self.participants,
        }


@dataclass(frozen=True)
class StudyConfig:
    """A study's configuration. Texts are plain text, with a blank line between paragraphs.

    Attributes:
        stimuli: The directory of a stimulus set.
        consent: The text of the consent page, or False to omit that page.
        title: The page title.
        language: The page's language tag.
        instructions: The text of each instruction page.
        tasks: The built-in tasks, from `TASKS`.
        questions: The custom questions.
        practice: The number of practice clips, or their names.
        catch: The number of catch trials (attention checks).
        responses_url: The URL to which responses are posted. Without a host, participants save
            a file.
        completion_url: The link on the last page, such as Prolific's completion URL.
        words: Interface texts that override those in `WORDS`.
        exclude: The exclusion rules.
        datapipe: The ID of the DataPipe experiment that stores the responses. `responses_url` is
            then needed only for a DataPipe server other than the public one.
        jatos: Whether a JATOS server serves the study and stores the responses.
    """

    stimuli: Path
    consent: str | bool
    title: str = "Moving shapes"
    language: str = "en"
    instructions: tuple[str, ...] = ()
    tasks: tuple[str, ...] = ()
    questions: tuple[Question, ...] = ()
    practice: int | tuple[str, ...] = 0
    catch: Annotated[int, Meta(ge=0, le=100)] = 0
    responses_url: str | None = None
    completion_url: str | None = None
    words: Mapping[str, str] = field(default_factory=dict)
    exclude: ExclusionRules = field(default_factory=ExclusionRules)
    datapipe: str | None = None
    jatos: bool = False

    def __post_init__(self) -> None:
        config.validate_fields(self)
        tasks = {validate_choice("task", task, TASKS) for task in as_tuple(self.tasks)}
        with add_error_context("words"):
            words = config.validate_keys(self.words, [*WORDS])
        vars(self).update(
            consent=self.consent is not False and validate_string("consent", self.consent),
            title=validate_string("title", self.title),
            language=validate_string("language", self.language),
            instructions=_validate_strings("instructions", self.instructions),
            tasks=tuple(task for task in TASKS if task in tasks),
            practice=_validate_strings("practice", self.practice)
            if isinstance(self.practice, list | tuple)
            else validate_int("practice", self.practice, 0, 100),
            responses_url=_validate_url("responses_url", self.responses_url),
            completion_url=_validate_url("completion_url", self.completion_url),
            words=WORDS | {key: validate_string(f"words.{key}", words[key]) for key in words},
        )
        names = [question.name.lower() for question in self.questions]
        if len(set(names)) < len(names):
            raise make_value_error("The names in questions", "distinct", names)
        if not tasks and all(question.when == "end" for question in self.questions):
            raise InputError(f"No question is about the clips; tasks may be {', '.join(TASKS)}.")
        self._validate_host()

    def _validate_host(self) -> None:
        if self.jatos and (self.datapipe is not None or self.responses_url is not None):
            raise InputError("jatos is true, so remove responses_url and datapipe.")
        if self.datapipe is None:
            hosts.validate_plain_post_url(self.responses_url or "")
        elif not isinstance(self.datapipe, str) or not re.fullmatch(r"[\w-]+", self.datapipe):
            expected = "the experiment ID from DataPipe's dashboard, in quotes"
            raise make_value_error("datapipe", expected, self.datapipe)

    @property
    def protocol(self) -> str:
        """How responses are sent: `"post"`, `"datapipe"` or `"jatos"`."""
        return "jatos" if self.jatos else "datapipe" if self.datapipe else "post"

    @property
    def upload_url(self) -> str | None:
        """The URL to which the page sends responses, or None if participants save a file."""
        if self.datapipe and hosts.is_datapipe_url(self.responses_url or hosts.DATAPIPE_URL):
            return hosts.DATAPIPE_URL
        return hosts.JATOS_RESULT_PATH if self.jatos else self.responses_url


def _validate_strings(name: str, value: object) -> tuple[str, ...]:
    return tuple(validate_string(name, item) for item in as_tuple(value))


def _validate_url(name: str, value: object) -> str | None:
    """Require HTTPS, unless the URL is on the loopback interface or relative to the site."""
    if value is None:
        return None
    url = validate_string(name, value)
    with suppress(ValueError):  # from urlsplit
        parts = urlsplit(url)
        is_loopback = parts.scheme == "http" and parts.hostname in ("localhost", "127.0.0.1")
        is_relative = url.startswith(("/", "./")) and not parts.netloc and "\\" not in url
        has_valid_host = re.sub("[.:-]", "", parts.netloc).isalnum()
        if is_relative or ((parts.scheme == "https" or is_loopback) and has_valid_host):
            return url
    raise make_value_error(name, "a URL that begins with https://", url)


def load_config(source: PathLike) -> StudyConfig:
    """Read the TOML file `source`. Paths in it are relative to the file's directory."""
    path = require_file(source)
    table = config.read_toml(path, FORMAT_VERSION)

    def resolve_text(value: Any) -> Any:
        is_file = isinstance(value, str) and value.lower().endswith((".txt", ".md"))
        return read_text(path.parent / value) if is_file and "\n" not in value else value

    with add_error_context(path):
        fields = config.validate_dataclass_keys(StudyConfig, table)
        fields["stimuli"] = path.parent / validate_string("stimuli", fields["stimuli"])
        fields["consent"] = resolve_text(fields["consent"])
        fields["instructions"] = tuple(map(resolve_text, as_tuple(fields.get("instructions", ()))))
        questions = config.parse_table_array("questions", fields.pop("questions", ()), Question)
        with add_error_context("exclude"):
            rules = config.validate_dataclass_keys(ExclusionRules, fields.get("exclude", {}))
            fields["exclude"] = ExclusionRules(**rules)
        return StudyConfig(**fields, questions=tuple(questions))
