"""Running a benchmark on the source of an earlier release, which git provides."""

import os
import subprocess
import sys
import tempfile
from functools import cache
from pathlib import Path

import cloudpickle

RELEASE, _COMMIT = "whyso 0.1.0", "8e2420a"
_RUNNER = """
import sys, cloudpickle
function = cloudpickle.load(sys.stdin.buffer)
with open(sys.argv[1], "wb") as file:
    cloudpickle.dump(function(), file)
"""


@cache
def _extract_release():
    directory, root = tempfile.TemporaryDirectory(), Path(__file__).parent.parent
    archive = Path(directory.name, "source.tar")
    subprocess.run(["git", "archive", "-o", archive, _COMMIT, "src"], cwd=root, check=True)
    subprocess.run(["tar", "xf", archive], cwd=directory.name, check=True)
    return directory


def call_in_release(function):
    """Return `function()`, called in a process that imports the release as whyso."""
    directory = Path(_extract_release().name)
    paths = os.pathsep.join(map(str, [directory / "src", Path(__file__).parent]))
    subprocess.run(
        [sys.executable, "-c", _RUNNER, directory / "result"],
        input=cloudpickle.dumps(function),
        env=os.environ | {"PYTHONPATH": paths},
        check=True,
    )
    return cloudpickle.loads((directory / "result").read_bytes())
