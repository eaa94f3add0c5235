"""Adapters that give a user's function or object the observer interface."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any, Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray

from hs_envs.clips.dataset import Clip, Clips
from hs_envs.common.typing import Array
from hs_envs.common.validation import make_value_error, validate_choice
from hs_observers.base import TOPICS, Judgement, Observer, ObserverNotFittedError
from hs_observers.coverage import NO_POSITIONS, NO_VALUE, find_empty_clips


class Frames(Sequence[NDArray[np.uint8]]):
    """A clip as a sequence of RGB images of shape (480, 640, 3), which are rendered on access."""

    def __init__(self, clip: Clip) -> None:
        self._clip, self.fps = clip, clip.fps

    def __len__(self) -> int:
        return len(self._clip.frames)

    def __getitem__(self, key: Any) -> Any:
        from hs_envs.rendering.canvas import Canvas

        render = Canvas(self._clip.room, self._clip.positions).render_rgb
        positions = self._clip.positions[key]
        return render(positions) if positions.ndim == 2 else np.array([*map(render, positions)])


class ObserveAdapter:
    """Wraps an object that has its own `observe` method and does not declare `learns`."""

    learns: tuple[str, ...] = ()

    def __init__(self, model: Any) -> None:
        self.observe = model.observe


class PluginObserver(Observer):
    """Wraps a function of one clip, or an object with `predict(clips)` and optionally `fit`.

    If the model's attribute `sees` (its input type) is `"frames"`, it receives `Frames` in place
    of each clip. It may return the column `missing_reason`, which says why a clip has no score.

    Args:
        model: The function or the object. Its capabilities are inspected once, here.
    """

    def __init__(self, model: Any) -> None:
        self.model, self._is_fitted, self._has_predict = model, False, hasattr(model, "predict")
        self.learns = tuple(getattr(model, "learns", TOPICS)) if hasattr(model, "fit") else ()
        self.display_name = getattr(model, "__name__", type(model).__name__)
        input_type = getattr(model, "sees", "positions")
        self._input_type = validate_choice("sees", input_type, ("positions", "frames"))

    def fit(self, clips: Clips, y: ArrayLike | None = None) -> Self:
        """Call the model's `fit`, if it learns."""
        if self.learns:
            self.model.fit(self._make_inputs(clips), y)
            self._is_fitted = True
        return self

    def judge(self, clips: Clips) -> Judgement:
        """Call the model, and split its output into per-clip and per-entity columns."""
        columns = _to_columns(self._call_model(clips), "prediction" if self.learns else "score")
        reasons = np.where(find_empty_clips(clips), NO_POSITIONS, NO_VALUE).tolist()
        for index, reason in enumerate(columns.pop("missing_reason", [])[: len(clips)]):
            if isinstance(reason, str) and reason:
                reasons[index] = reason.rstrip(".")
        by_clip, by_entity = {}, {}
        for name, values in columns.items():
            if len(values) == len(clips) and not any(map(np.ndim, values)):
                by_clip[name] = _to_array(values)
            elif [np.shape(value) for value in values] == [(n,) for n in clips.n_entities]:
                by_entity[name] = _to_array([item for value in values for item in value])
                by_clip |= Judgement.from_entity_scores(clips, {name: by_entity[name]}, {}).by_clip
            else:
                expected = f"one value for each clip or for each entity of {len(clips)} clips"
                raise make_value_error(f"The observer's output {name!r}", expected, values)
        return Judgement(by_clip, by_entity, missing_reasons=reasons)

    def _make_inputs(self, clips: Clips) -> Iterable[Any]:
        return [Frames(clip) for clip in clips] if self._input_type == "frames" else clips

    def _call_model(self, clips: Clips) -> Any:
        inputs = self._make_inputs(clips)
        try:
            return self.model.predict(inputs) if self._has_predict else [*map(self.model, inputs)]
        except AttributeError as error:  # includes scikit-learn's NotFittedError
            if self.learns and not self._is_fitted:
                raise ObserverNotFittedError(
                    f"{type(self.model).__name__} learns, and appears not to be fitted ({error});"
                    " pass a fitted instance, or use the benchmark, which fits it."
                ) from error
            raise


def _to_columns(outputs: Any, default_name: str) -> dict[str, list[Any]]:
    """Convert a table, a mapping of columns, or a sequence of rows or values to columns."""
    if isinstance(outputs, pd.DataFrame | Mapping):
        return {str(key): list(outputs[key]) for key in outputs}
    items = outputs if np.iterable(outputs) else [outputs]
    rows = [item if isinstance(item, Mapping) else {default_name: item} for item in items]
    keys = dict.fromkeys(key for row in rows for key in row)
    return {str(key): [row.get(key) for row in rows] for key in keys}


def _to_array(values: list[Any]) -> Array:
    return np.array(values, object if any(isinstance(value, str) for value in values) else float)


def adapt_observer(model: Any, source: object) -> Any:
    """Return `model` itself if it implements `SupportsObserve`, and otherwise an adapter.

    `source` identifies the model in the error message.
    """
    if hasattr(model, "observe"):
        return model if hasattr(model, "learns") else ObserveAdapter(model)
    if callable(model) or hasattr(model, "predict"):
        return PluginObserver(model)
    raise make_value_error("observer", "callable, or have an observe or predict method", source)
