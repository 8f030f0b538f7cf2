import json
import os
import subprocess
import sys
from pathlib import Path

import pytest
from hypothesis import settings

settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=60)
settings.load_profile("seeded")


@pytest.fixture(scope="session", autouse=True)
def private_cache(tmp_path_factory):
    os.environ["BIDLAB_CACHE"] = str(tmp_path_factory.mktemp("cache"))


@pytest.fixture(scope="session")
def test_data():
    if not os.environ.get("BIDLAB_TEST_DATA"):
        pytest.skip("set BIDLAB_TEST_DATA to the folder of public iPinYou and OpenRTB samples")
    return Path(os.environ["BIDLAB_TEST_DATA"]).resolve()


@pytest.fixture(scope="session")
def synthetic_log(tmp_path_factory):
    """Three days of 20,000 auctions, in the raw layout."""
    from replay.logs.generator import generate

    folder = tmp_path_factory.mktemp("synthetic")
    generate(folder, days=3, rows_per_day=20_000, seed=1)
    return folder


class Command:
    """Runs `bidlab` as a process, in a scratch folder."""

    def __init__(self, folder):
        self.folder = folder

    def argv(self, *args):
        return [sys.executable, "-m", "replay.cli", *map(str, args)]

    def __call__(self, *args, status=0):
        done = subprocess.run(self.argv(*args), cwd=self.folder, capture_output=True, text=True, timeout=300)
        assert done.returncode == status, done.stdout + done.stderr
        assert "Traceback" not in done.stderr, done.stderr
        return done

    def json(self, *args, status=0):
        return json.loads(self(*args, "--json", status=status).stdout)

    def refusal(self, *args):
        """The one line that explains wrong input."""
        return self(*args, status=2).stderr.splitlines()[-1]


@pytest.fixture
def bidlab(tmp_path):
    return Command(tmp_path)
