"""Three kinds of observer plug-in, and an external model that writes a predictions file.

hs benchmark --observer my_observers:pursuit --observer my_observers:Neighbours

hs benchmark --export clips
python my_observers.py clips/*.csv > predictions.csv
hs benchmark --predictions predictions.csv
"""

import sys

import numpy as np
import pandas as pd
from sklearn.neighbors import NearestNeighbors


def pursuit(clip):
    """Score one clip. A function may return a number, a number per entity, or a dict of these."""
    velocities = np.diff(clip.positions, axis=0)
    to_centroid = np.nanmean(clip.positions[:-1], axis=1, keepdims=True) - clip.positions[:-1]
    distances = np.linalg.norm(to_centroid, axis=2) + 1e-9
    closing_speeds = (velocities * to_centroid).sum(axis=2) / distances
    accelerations = np.linalg.norm(np.diff(velocities, axis=0), axis=2)
    return {
        "closing": np.nanmean(closing_speeds, axis=0),
        "swerving": np.nanmedian(accelerations, axis=0),
    }


class Neighbours:
    """A nearest-neighbour predictor. The benchmark fits a copy of it in each fold."""

    def extract_features(self, clips):
        """Return the log median acceleration of each clip's first two entities."""
        return np.array([np.log(pursuit(clip)["swerving"][:2] + 1e-3) for clip in clips])

    def fit(self, clips, y):
        """Store the training clips' features and their targets, `y`."""
        self.index, self.y = NearestNeighbors(n_neighbors=1).fit(self.extract_features(clips)), y

    def predict(self, clips):
        """Return the target of each clip's nearest training clip."""
        return self.y[self.index.kneighbors(self.extract_features(clips))[1][:, 0]]


def flicker(frames):
    """Return the fraction of pixel values that change. It receives images instead of positions."""
    first, second = frames[:2]
    return (first != second).mean()


flicker.sees = "frames"


if __name__ == "__main__":
    table = pd.concat(pd.read_csv(name) for name in sys.argv[1:])
    spread = table.groupby(["clip", "entity"])[["x", "y"]].std().sum(axis=1)
    spread.rename("spread").to_csv(sys.stdout)
