"""Units of time, length and angle in column labels."""

import re
import unicodedata

SECONDS_PER_UNIT = {"ns": 1e-9, "us": 1e-6, "ms": 1e-3, "s": 1, "min": 60, "h": 3600, "d": 86400}
METRES_PER_UNIT = {
    "nm": 1e-9, "um": 1e-6, "mm": 1e-3, "cm": 0.01, "m": 1, "km": 1e3, "in": 0.0254, "ft": 0.3048,
}  # fmt: skip
_UNIT_PATTERNS = {
    "ns": "ns|nsecs?|nanos(econds?)?",
    "us": "[uμ](s|secs?)|micros(ecs?|econds?)?",
    "ms": "ms|msecs?|millis(ecs?|econds?)?",
    "s": "s|secs?|seconds?",
    "min": "mins?|minutes?",
    "h": "h|hrs?|hours?",
    "d": "d|days?",
    "nm": "nm|nanomet(er|re)s?",
    "um": "[uμ]m|microns?|micromet(er|re)s?",
    "mm": "mm|millimet(er|re)s?",
    "cm": "cm|centimet(er|re)s?",
    "m": "m|met(er|re)s?",
    "km": "km|kilomet(er|re)s?",
    "in": "in|inch(es)?",
    "ft": "ft|feet",
    "px": "px|pix|pixels?",
    "deg": "°|degs?|degrees?",
    "rad": "rads?|radians?",
}
# After `x_` or `y_`, these are as likely to name an entity (m for male) as a unit.
_AMBIGUOUS_LABEL = r"[xyz][ _.]+(m|in|s|h|d|min)"


def normalize_unit(text: str) -> str:
    """Return a unit's symbol, or the text in lower case and without brackets if it is unknown."""
    text = unicodedata.normalize("NFKC", text).lower().strip(" ()[].").removeprefix("in ")
    return next((unit for unit, regex in _UNIT_PATTERNS.items() if re.fullmatch(regex, text)), text)


def is_known_unit(unit: str) -> bool:
    """Return whether `unit` is the symbol of a unit of time, length or angle."""
    return unit in _UNIT_PATTERNS


def split_unit(label: str, may_be_wide: bool = True) -> tuple[str, str]:
    """Split `x (cm)`, `time_ms` or `timeMs` into a name and a unit, which is "" if absent.

    `may_be_wide` means that the table may be in wide format, with columns for each entity. The
    suffix in a label such as `x_m` is then an entity's name and not a unit.
    """
    label = label.strip()
    if match := re.fullmatch(r"(.*[^ _])[ _]*[(\[]([^(\[]*)[)\]]", label):
        return match[1], normalize_unit(match[2])
    if not (may_be_wide and re.fullmatch(_AMBIGUOUS_LABEL, label, re.IGNORECASE)):
        for match in re.finditer(
            r"(?i:[ _]in[ _]|(?<=time)(?=ms|sec))|[ _./]+|(?<=[a-z])(?=[A-Z])", label
        ):
            if match.start() and is_known_unit(unit := normalize_unit(label[match.end() :])):
                return label[: match.start()].rstrip(" _./"), unit
    return label, ""
