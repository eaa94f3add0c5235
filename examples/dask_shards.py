"""Records and scores clips on local Dask workers. For a cluster, pass its address to `Client`.

python examples/dask_shards.py DIRECTORY N
"""

import sys
from pathlib import Path

import joblib
from distributed import Client

from hs_lab.data_sets import observe_shards, record_shards

if __name__ == "__main__":
    directory, n = Path(sys.argv[1]), int(sys.argv[2])
    with (
        Client(n_workers=2, threads_per_worker=1, host="127.0.0.1", dashboard_address=None),
        joblib.parallel_config("dask", n_jobs=-1),
    ):
        record_shards(directory / "clips", "leave_block", n, shard_size=-(-n // 4))
        observe_shards(directory / "clips", "intention", directory / "scores")
