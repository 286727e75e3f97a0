"""Building the wheel, and checking an installation of it."""

import re
import subprocess
import sys
from pathlib import Path

from tests.support.studio import run_studio

ROOT = Path(__file__).parents[2]


def build_wheel(directory):
    command = [sys.executable, "-m", "hatchling", "build", "--target", "wheel", "-d", directory]
    subprocess.run(command, cwd=ROOT, check=True, capture_output=True)
    return next(directory.glob("*.whl"))


def check_installation(python, workspace):
    """Assert that the demo runs in an empty `workspace`, and its report and the studio work."""
    workspace.mkdir()
    command = [python, "-c", "import lfstudio; print(lfstudio.__file__)"]
    assert not Path(subprocess.check_output(command, cwd=workspace, text=True)).is_relative_to(ROOT)
    output = subprocess.check_output([python, "-m", "lfstudio", "demo"], cwd=workspace, text=True)
    assert "Discovered" in output
    report = (workspace / "projects/demo/report.html").read_text(encoding="utf-8")
    with run_studio(workspace, python=python) as client:
        assert client.get("projects/demo/intents")["intents"][0]["name"] in report
        assert client.get("projects/demo/analysis")["coverage"] > 0.5
        base_url = client.link.partition("#")[0]
        page = client.http.get(base_url).raise_for_status().text
        asset_paths = re.findall(r'(?:src|href)="/?([\w/]+\.(?:js|css))"', page)
        assert asset_paths
        for path in asset_paths:
            client.http.get(base_url + path).raise_for_status()
