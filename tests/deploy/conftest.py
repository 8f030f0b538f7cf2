import json
import os
import shutil
import subprocess
import sysconfig
import venv
from importlib.metadata import distribution
from pathlib import Path

import pytest
from packaging.requirements import Requirement

from tests.watching import DEPLOY


@pytest.fixture(scope="session")
def lean_requirements():
    lines = (DEPLOY / "requirements-lean.txt").read_text().splitlines()
    return [line for line in lines if not line.startswith("#")]


@pytest.fixture(scope="session")
def lean_bin(tmp_path_factory, lean_requirements):
    """The programs of an environment that has only the lean requirements, linked from this one."""
    folder = tmp_path_factory.mktemp("lean")
    venv.create(folder, symlinks=True)
    packages = Path(sysconfig.get_path("purelib", vars={"base": folder}))
    wanted = list(lean_requirements)
    while wanted:
        requirement = Requirement(wanted.pop())
        if requirement.marker is None or requirement.marker.evaluate({"extra": ""}):
            installed = distribution(requirement.name)
            wanted += installed.requires or ()
            for top in {file.parts[0] for file in installed.files} - {"..", "__pycache__"}:
                if not (packages / top).exists():
                    (packages / top).symlink_to(installed.locate_file(top))
    (packages / "bidlab.pth").write_text(str(DEPLOY.parent))
    script = folder / "bin/bidlab"
    script.write_text(f'#!/bin/sh\nexec "{folder}/bin/python" -m replay.cli "$@"\n')
    script.chmod(0o755)
    return folder / "bin"


@pytest.fixture
def compose_services():
    """The services as Compose itself reads them, given values for the file's variables."""
    if shutil.which("docker-compose"):
        compose = ["docker-compose"]
    elif shutil.which("docker") and not subprocess.run(["docker", "compose", "version"]).returncode:
        compose = ["docker", "compose"]
    else:
        pytest.skip("neither docker-compose nor the compose plugin of docker is on PATH")

    def read(**variables):
        argv = [*compose, "--file", DEPLOY / "compose.yaml", "config", "--format", "json"]
        done = subprocess.run(argv, env=os.environ | variables, capture_output=True, text=True, check=True)
        return json.loads(done.stdout)["services"]

    return read
