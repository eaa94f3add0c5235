"""Parquet files: any table, or saved `Clips`, which `hs_envs.clips.schema` describes."""

import base64
import io
import json
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

from hs_envs.clips import schema
from hs_envs.clips.base import validate_sample_count
from hs_envs.clips.dataset import Clips
from hs_envs.clips.io.options import ReadOptions
from hs_envs.clips.io.tables.conversion import Saved, build_clips
from hs_envs.clips.io.tables.layouts import normalize_table
from hs_envs.common.errors import InputError
from hs_envs.common.filesystem import check_version, require_file


def read_metadata(path: Path) -> pq.FileMetaData:
    """Read the file's footer."""
    absolute_path = require_file(path).absolute()  # a relative path with a colon would be a URI
    with _report_corruption(path):
        return pq.read_metadata(absolute_path)


def is_saved_clips(path: Path) -> bool:
    """Return whether `Clips.save` wrote the Parquet file."""
    return schema.DESCRIPTION_KEY in (read_metadata(path).metadata or {})


def read_table(path: Path, options: ReadOptions) -> pa.Table:
    """Read a Parquet file as the standard table."""
    options = replace(options, time_unit="s") if is_saved_clips(path) else options
    return normalize_table(_read_raw_table(path), options)


def read_clips(path: Path, options: ReadOptions) -> Clips:
    """Read saved `Clips`. `options.fps` replaces their rate, and changes all speeds with it."""
    table, metadata = _read_raw_table(path), read_metadata(path).metadata

    def decode_table(key: bytes) -> pd.DataFrame:
        return pd.read_parquet(io.BytesIO(base64.b64decode(metadata[key])))

    with _report_corruption(path):
        description = json.loads(metadata[schema.DESCRIPTION_KEY])
        check_version(path, description["version"], schema.FORMAT_VERSION)

        def load_fields(names: pd.DataFrame, entity_count: int) -> dict[str, Any]:
            fields: dict[str, Any] = {"facts": names.merge(decode_table(schema.FACTS_KEY), "left")}
            if schema.CLIPS_KEY in metadata:
                rows = names.merge(decode_table(schema.CLIPS_KEY), "left")
                rooms = np.array(
                    [schema.decode_room(room) for room in description["rooms"]], object
                )
                fields |= {"scales": rows["scale"].to_numpy(), "rooms": rooms[rows["room_index"]]}
            else:
                fields["scale"] = description["scale"]
                fields["room"] = schema.decode_room(description["room"])
            if (radius := description.get("radius")) is not None:
                fields["radii"] = np.full(entity_count, radius)
            if schema.EVENTS_KEY in metadata:
                events = decode_table(schema.EVENTS_KEY)
                fields["events"] = events[events["clip"].isin(names["clip"])]
            return fields

        return build_clips(table, path.stem, options.fps, Saved(description["fps"], load_fields))


def _read_raw_table(path: Path) -> pa.Table:
    metadata = read_metadata(path)
    validate_sample_count(metadata.num_rows)
    with _report_corruption(path):
        names = [name for name in ("clip", "entity") if name in metadata.schema.names]
        return pq.read_table(
            path.absolute(), read_dictionary=names, page_checksum_verification=True
        )


@contextmanager
def _report_corruption(path: Path) -> Iterator[None]:
    try:
        yield
    except (InputError, PermissionError):
        raise
    except (pa.ArrowException, OSError, LookupError, TypeError, ValueError):
        raise InputError(f"{path} is truncated, corrupt or not a Parquet file.") from None
