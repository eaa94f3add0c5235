"""The built-in tasks, custom questions, and the interface texts of a study."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Annotated, Any

from msgspec import Meta

from hs_envs.common.config import validate_fields
from hs_envs.common.validation import (
    as_tuple,
    make_value_error,
    validate_choice,
    validate_coordinates,
    validate_string,
)
from hs_envs.rendering.style import PALETTE
from hs_envs.scenarios.entity import SHAPES

TASKS = ("hold", "yes_no", "class", "agent")  # in presentation order
MAX_ANSWER_LENGTH = 2000  # characters

WORDS = {
    "class": "What were the two dots?",
    "hh": "Two people",
    "ho": "A person and an object",
    "oo": "Two objects",
    "agent": "Which one was the person?",
    "yes_no": "Were they interacting?",
    "yes": "Yes",
    "no": "No",
    "hold": (
        "Hold down a key, on your keyboard or on the screen, for as long as the clip plays."
        " You will hear a beep if you don't."
    ),
    "interacting": "interacting",
    "unsure": "unsure",
    "not_interacting": "not interacting",
    "start": "Start the clip",
    "play": "Play the clip",
    "catch": "To show that you are reading, please choose:",
    "agree": "I agree to take part",
    "decline": "I do not agree",
    "declined": "Nothing has been recorded. You may close this page.",
    "begun": (
        "You have already begun this study in another tab, and the answers that you gave there"
        " have been kept. To withdraw them, please contact us. You may close this page."
    ),
    "unsupported": "This browser cannot play the clips. Please open the link in another browser.",
    "no_script": "This study needs JavaScript.",
    "starting": (
        "Loading the study… If nothing happens, please reload. This page needs an up-to-date"
        " browser and a web server."
    ),
    "unavailable": "The study could not be loaded.",
    "next": "Continue",
    "back": "Back",
    "loading": "Loading the clips…",
    "failed": "The clips could not be loaded or played.",
    "practice": "First, some practice.",
    "begin": "The practice is over. Now the study begins.",
    "resume": "Your answers so far have been kept. The study goes on from where you were.",
    "sending": "Sending your answers…",
    "unsent": "Your answers could not be sent. Try again, or save them and send us the file.",
    "retry": "Try again",
    "save": "Please save your answers, and send us the file.",
    "download": "Save my answers",
    "thanks": "Thank you for taking part.",
    "complete": "Finish the study",
    "again": "Begin as a new participant",
    **{name: name.replace("_", " ") for name in (*PALETTE, *SHAPES)},
}
"""The default interface texts, by key. A study's `[words]` table overrides them."""

_TASK_OPTIONS = {"class": ("hh", "ho", "oo"), "yes_no": ("yes", "no")}


@dataclass(frozen=True)
class Question:
    """A custom question, from a `[[questions]]` table.

    Attributes:
        name: The identifier of its answers in responses and results.
        prompt: The text that participants read.
        kind: `"choice"`, `"slider"` or `"text"`. The default is `"choice"` if `options` is set,
            `"slider"` if `ends` is set, and otherwise `"text"`.
        options: A choice's options.
        ends: A slider's labels, from left to right.
        range: A slider's minimum and maximum.
        step: A slider's increment. The default is 1, or 1% of a range that is narrower than 4.
        when: `"clip"` to ask after each clip, or `"end"` to ask once after the last trial.
        optional: Whether participants may skip it.
    """

    name: str
    prompt: str
    kind: str = ""
    options: tuple[str, ...] = ()
    ends: tuple[str, ...] = ()
    range: tuple[float, float] = (0, 100)
    step: Annotated[float, Meta(gt=0)] | None = None
    when: str = "clip"
    optional: bool = False

    def __post_init__(self) -> None:
        validate_fields(self)
        default_kind = "choice" if self.options else "slider" if self.ends else "text"
        vars(self).update(
            name=validate_string("name", self.name),
            prompt=validate_string("prompt", self.prompt),
            kind=validate_choice("kind", self.kind or default_kind, ("choice", "slider", "text")),
            options=tuple(validate_string("options", str(item)) for item in as_tuple(self.options)),
            ends=tuple(validate_string("ends", label) for label in as_tuple(self.ends)),
            range=validate_coordinates("range", self.range, [(2,)], "[minimum, maximum]"),
            when=validate_choice("when", self.when, ("clip", "end")),
        )
        if not self.name.isidentifier() or self.name.lower() in (*TASKS, "catch"):
            raise make_value_error("name", "one word other than catch or a task's name", self.name)
        if (self.kind == "choice") != (len(set(self.options)) == len(self.options) > 1):
            expected = "two or more distinct values" if self.kind == "choice" else "empty"
            raise make_value_error("options", f"{expected} for kind {self.kind}", self.options)
        width = self.range[1] - self.range[0]
        step = vars(self)["step"] = self.step or (1 if width >= 4 else width / 100)
        if not 0 < step <= width:
            raise make_value_error("range", "[minimum, maximum], at least step apart", self.range)

    def to_spec(self) -> dict[str, Any]:
        """Return the question's entry in `study.json`."""
        return {
            "name": self.name,
            "prompt": self.prompt,
            "kind": self.kind,
            "options": self.options,
            "ends": self.ends,
            "range": self.range,
            "step": self.step,
            "when": self.when,
            "optional": self.optional,
            "labels": self.options,
            "only_if": {},
        }


def create_task_spec(task: str, tasks: tuple[str, ...], words: Mapping[str, str]) -> dict[str, Any]:
    """Return the entry in `study.json` for `task`, which is one of the study's `tasks`.

    With the task `class`, `agent` is asked only after the answer `ho`, as in Shu et al. (2019).
    """
    options = _TASK_OPTIONS.get(task, ())
    return {
        "name": task,
        "kind": "choice" if options else task,
        "prompt": words[task],
        "options": options,
        "labels": [words[option] for option in options],
        "when": "clip",
        "rotates": True,
        "only_if": {"class": "ho"} if task == "agent" and "class" in tasks else {},
    }
