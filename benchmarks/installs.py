"""Install lfstudio outside the checkout in each documented way, and check that it works.

    python -m benchmarks.installs [uv] [pip]

Each installer gets the built wheel, and then the last commit by its git URL. With pip, Snorkel
brings torch, so an installation takes minutes and several gigabytes.
"""

import argparse
import os
import subprocess
import sys
import tempfile
from pathlib import Path

from uv import find_uv_bin

from benchmarks.common import print_row
from tests.support.installs import ROOT, build_wheel, check_installation


def install_with_uv(requirement: str, directory: Path) -> Path:
    """Run the README's command, and return the tool's environment."""
    command = [find_uv_bin(), "tool", "install", "--quiet", "--python", sys.executable]
    variables = {"UV_TOOL_DIR": str(directory), "UV_TOOL_BIN_DIR": str(directory / "bin")}
    arguments = ["--excludes", str(ROOT / "excludes.txt"), requirement]
    subprocess.run([*command, *arguments], env=os.environ | variables, check=True)
    subprocess.run([directory / "bin/lfstudio", "--version"], check=True, capture_output=True)
    return directory / "lfstudio"


def install_with_pip(requirement: str, directory: Path) -> Path:
    environment = directory / "venv"
    subprocess.run([sys.executable, "-m", "venv", environment], check=True)
    subprocess.run([environment / "bin/pip", "install", "--quiet", requirement], check=True)
    return environment


INSTALLERS = {"uv": install_with_uv, "pip": install_with_pip}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("installers", nargs="*", choices=list(INSTALLERS))
    for installer in parser.parse_args().installers or INSTALLERS:
        for source in ("wheel", "git URL"):
            with tempfile.TemporaryDirectory() as name:
                directory = Path(name)
                requirement = (
                    build_wheel(directory) if source == "wheel" else f"git+{ROOT.as_uri()}"
                )
                environment = INSTALLERS[installer](str(requirement), directory)
                size = sum(path.lstat().st_size for path in environment.rglob("*"))
                check_installation(environment / "bin/python", directory / "my workspace")
                print_row(f"{installer}, from the {source}", f"works, {size / 1e9:.1f} GB")


if __name__ == "__main__":
    main()
