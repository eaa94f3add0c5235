import subprocess
import sys

import pytest


@pytest.mark.parametrize(
    ("missing", "statement"),
    [
        ("sklearn", "import hs_observers; hs_observers.load('planner')"),
        ("torch", "import hs_agents; hs_agents.train"),
        ("torch", "import hs_envs; hs_envs.load_policy('leaver-pixels')"),
    ],
)
def test_missing_optional_library_error_gives_install_command(missing, statement):
    program = f"import sys; sys.modules[{missing!r}] = None; {statement}"
    result = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True)
    assert missing in (last_line := result.stderr.splitlines()[-1])
    assert "pip install 'heider-simmel[all]'" in last_line
