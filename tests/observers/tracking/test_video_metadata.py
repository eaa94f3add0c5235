import numpy as np
import pytest

import hs_observers
from hs_envs import InputError, record
from hs_lab.video.rendering import render


def test_rotation_metadata_is_applied_and_unknown_codec_is_reported(tmp_path):
    render(record("collision", max_ticks=4), path := tmp_path / "v.mp4")
    content, original = path.read_bytes(), hs_observers.trace_video(path)[0].positions
    # The track header's matrix, set to a quarter turn clockwise (ISO/IEC 14496-12).
    offset = content.index(b"tkhd") + 44
    matrix = np.array([0, 1 << 16, 0, -(1 << 16), 0, 0, 0, 0, 1 << 30], ">i4").tobytes()
    path.write_bytes(content[:offset] + matrix + content[offset + 36 :])
    rotated = hs_observers.trace_video(path)[0].positions
    expected = np.stack([479 - original[..., 1], original[..., 0]], axis=-1)
    assert np.sort(rotated, axis=1) == pytest.approx(np.sort(expected, axis=1), abs=1)
    path.write_bytes(content.replace(b"avc1", b"zzzz").replace(b"avcC", b"zzzz"))
    with pytest.raises(InputError, match="codec"):
        hs_observers.trace_video(path)
