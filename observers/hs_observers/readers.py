"""The readers of `hs_envs.clips.io`, under the names that this package exports."""

from hs_envs.clips.io.formats.charades import read_charades
from hs_envs.clips.io.formats.eth_ucy import read_eth_ucy
from hs_envs.clips.io.loading import load_clips as read_clips
from hs_envs.clips.io.loading import read_clip_files

__all__ = ["read_charades", "read_clip_files", "read_clips", "read_eth_ucy"]
