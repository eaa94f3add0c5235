"""Observers' scores over time, as regressors for imaging studies."""

from hs_lab.regressors.convolution import convolve_scores
from hs_lab.regressors.events import read_events
from hs_lab.regressors.frame_scores import compute_frame_scores

__all__ = ["compute_frame_scores", "convolve_scores", "read_events"]
