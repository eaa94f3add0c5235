"""Records and scores sharded data sets, which may exceed the memory of one machine."""

import hashlib
import json
import logging
import math
from collections.abc import Callable, Iterator, Mapping
from dataclasses import is_dataclass
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

import hs_observers
from hs_envs import Clips, load_clips, load_scenario, record
from hs_envs.clips.io.formats.shards import is_sharded_dataset, list_finished_shards, read_plan
from hs_envs.common.config import get_stored_fields
from hs_envs.common.filesystem import write_atomically
from hs_envs.common.typing import PathLike
from hs_envs.common.validation import validate_choice, validate_int
from hs_envs.policies.pool import PoolSource, load_agent_pools
from hs_envs.policies.protocols import get_policy_name
from hs_envs.scenarios.loading import RoomsSource, ScenarioSource
from hs_envs.scenarios.scenario import Scenario, set_implicit_links
from hs_envs.simulation.recording import count_clips_per_chunk
from hs_lab.output.shards import run_shards
from hs_observers.coverage import ROW_UNITS, Coverage, suppress_coverage_logging

_CHUNKS_PER_SHARD = 4
_FINGERPRINT_CLIP_COUNT = 8
_COVERAGE_KEY = b"heider_simmel.coverage"


def record_shards(
    directory: PathLike,
    scenario: ScenarioSource,
    n: int,
    seed: int = 0,
    *,
    policies: Mapping[str, PoolSource] | None = None,
    act_every: int | None = None,
    max_ticks: int | None = None,
    engine: str = "native",
    rooms: RoomsSource | None = None,
    starts: str | None = None,
    observation: str = "state",
    shard_size: int | None = None,
    jobs: int | None = None,
    progress_callback: Callable[[float], object] = lambda fraction: None,
) -> None:
    """Save the clips of `hs_envs.record` as a data set. A repeated call writes only missing shards.

    Args:
        directory: The output directory, which gets one Parquet file for each shard.
        scenario: A `Scenario`, a built-in name, a TOML file or `module:name`.
        n: The total number of clips.
        seed: The random seed. The clips do not depend on `shard_size` or `jobs`.
        policies: A policy or pool for each role or agent. The default is `"scripted"`.
        act_every: The number of ticks between actions. The default is the scenario's.
        max_ticks: The maximum episode length in ticks. The default is the scenario's.
        engine: The physics engine, `"native"` or `"box2d"`.
        rooms: Rooms of which each episode draws one: `"train"`, `"test"`, or rooms or files.
        starts: `"random"` or `"contested"`. The default is the scenario's.
        observation: As for `hs_envs.record`.
        shard_size: The number of clips in a shard. The default gives about four million samples.
        jobs: The number of workers. The default is the value in `joblib.parallel_config`.
        progress_callback: Called with the fraction of shards that are finished.
    """
    scenario = load_scenario(scenario, max_ticks, rooms=rooms, starts=starts)
    scenario = _match_stored_links(scenario, directory)
    n = validate_int("n", n, 1, 2**62)
    size = _CHUNKS_PER_SHARD * count_clips_per_chunk(scenario) if shard_size is None else shard_size
    size = validate_int("shard_size", size, 1)
    pools = load_agent_pools(scenario, policies or {})
    options: dict[str, Any] = {"seed": seed, "act_every": act_every, "engine": engine}
    if observation != "state":  # older plans have no such key
        options["observation"] = observation
    record(scenario, 1, policies=pools, **options)  # validates before the directory is created

    def write_shard(index: int, path: Path) -> None:
        count = min(size, n - index * size)
        clips = record(scenario, count, policies=pools, first_world=index * size, **options)
        clips.save(path, overwrite=True)

    plan = options | {"clips": n, "shard_size": size, "scenario": _serialize(scenario)}
    plan["policies"] = {
        agent: [list(map(get_policy_name, pool.members)), pool.weights]
        for agent, pool in pools.items()
    }
    run_shards(write_shard, math.ceil(n / size), directory, plan, jobs, progress_callback)


def _match_stored_links(scenario: Scenario, directory: PathLike) -> Scenario:
    """Return `scenario` with implicit links if the plan in `directory` has those.

    Version 0.1.0 had no other integrator, so the scenario files of its data sets specify none.
    """
    implicit_scenario = set_implicit_links(scenario)
    if implicit_scenario.links == scenario.links or not is_sharded_dataset(directory):
        return scenario
    if _serialize(implicit_scenario) != read_plan(directory).get("scenario"):
        return scenario
    logging.getLogger(__name__).warning(
        'The recording continues with integrator = "implicit", which its links had when it started.'
    )
    return implicit_scenario


def _serialize(value: Any) -> Any:
    """Return a scenario as `_plan.json` stores it. A function is stored as its name."""
    if is_dataclass(value):
        return {name: _serialize(item) for name, item in get_stored_fields(value).items()}
    if isinstance(value, tuple):
        return list(map(_serialize, value))
    return get_policy_name(value) if callable(value) else value


def read_shards(directory: PathLike) -> Iterator[Clips]:
    """Read a complete data set one shard at a time.

    Args:
        directory: The output directory of `record_shards`.

    Returns:
        An iterator over the clips of each shard.
    """
    return map(load_clips, list_finished_shards(directory))


def observe_shards(
    source: PathLike,
    observer: Any,
    directory: PathLike,
    per: str = "clip",
    *,
    jobs: int | None = None,
    progress_callback: Callable[[float], object] = lambda fraction: None,
) -> None:
    """Write a score table for each shard of clips. A repeated call writes only missing tables.

    Clips with no score are counted over all shards and logged.

    Args:
        source: The output directory of `record_shards`.
        observer: Anything that `hs_observers.load` accepts.
        directory: The output directory.
        per: What a row describes: `"clip"`, `"entity"`, `"pair"`, `"frame"` or
            `"entity_frame"`.
        jobs: The number of workers. The default is the value in `joblib.parallel_config`.
        progress_callback: Called with the fraction of shards that are finished.

    Raises:
        InputError: If no clip has a score. No shard is kept.
    """
    inputs, observer = list_finished_shards(Path(source).absolute()), hs_observers.load(observer)
    per = validate_choice("per", per, ROW_UNITS)

    def write_shard(index: int, path: Path) -> None:
        with suppress_coverage_logging():
            scores = observer.observe(load_clips(inputs[index]))
        table = pa.Table.from_pandas(scores.get_table(per), preserve_index=False)
        # Stored in the file, so that a resumed run also counts the shards of earlier runs.
        coverage = {_COVERAGE_KEY: json.dumps(scores.compute_coverage(per).to_dict())}
        table = table.replace_schema_metadata(table.schema.metadata | coverage)
        with write_atomically(path, overwrite=True) as temporary_path:
            pq.write_table(table, temporary_path.absolute())

    # The observer is identified by a hash of its scores, since its name or file may be reused.
    with suppress_coverage_logging():
        sample = observer.observe(load_clips(inputs[0])[:_FINGERPRINT_CLIP_COUNT]).get_table(per)
    fingerprint = hashlib.sha256(sample.to_csv(float_format="%.2g").encode()).hexdigest()[:16]
    plan = {"source": read_plan(source), "per": per, "observer": fingerprint}
    run_shards(write_shard, len(inputs), directory, plan, jobs, progress_callback, _report_coverage)


def _report_coverage(paths: list[Path]) -> None:
    total = Coverage()
    for path in paths:
        if (stored := pq.read_schema(path).metadata.get(_COVERAGE_KEY)) is None:
            return  # the key is optional, and without it the totals are unknown
        total += Coverage.from_dict(json.loads(stored))
    total.report_missing()
