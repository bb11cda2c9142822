"""No temporary file exposes the data to other users, or outlives a killed process."""

import lzma
import os
import stat
import subprocess
import sys

import pytest

from whyso.runtime import atomic_file

pytestmark = pytest.mark.skipif(sys.platform == "win32", reason="uses POSIX modes and signals")

SIGKILL_SCRIPT = """
import os, signal, sys
from pathlib import Path
from whyso.io.table_file import TableFile
from whyso.io.writing import write_tables
from whyso.runtime import atomic_file

def generate_tables():
    files = [TableFile(path) for path in ("-", "rows.csv.xz", "utf16.csv")]
    yield from (file.read_all(file.column_names).table for file in files)
    os.kill(os.getpid(), signal.SIGKILL)

if sys.argv[1] == "copied":
    atomic_file._open_linkable = lambda destination: None
write_tables(Path("out.csv"), generate_tables())
"""


@pytest.mark.parametrize("method", ["linked", "copied"])
def test_sigkill_leaves_no_copy_of_the_input_or_the_output(tmp_path, method):
    text = "name,debt\n" + "Ann,5\n" * 5000
    (tmp_path / "rows.csv.xz").write_bytes(lzma.compress(text.encode()))
    (tmp_path / "utf16.csv").write_text(text, encoding="utf-16")
    (tmp_path / "out.csv").write_text("old")
    before = set(tmp_path.rglob("*"))
    process = subprocess.run(
        [sys.executable, "-c", SIGKILL_SCRIPT, method],
        input=text.encode(),
        cwd=tmp_path,
        env=os.environ | {"TMPDIR": str(tmp_path)},
    )
    assert process.returncode == -9
    assert set(tmp_path.rglob("*")) == before and (tmp_path / "out.csv").read_text() == "old"


@pytest.mark.parametrize("is_linkable", [True, False])
@pytest.mark.parametrize("mode", [0o600, 0o640, None])
def test_output_permissions_never_exceed_the_destinations(tmp_path, monkeypatch, is_linkable, mode):
    if not is_linkable:
        monkeypatch.setattr(atomic_file, "_open_linkable", lambda destination: None)
    (destination := tmp_path / "out.csv").touch()
    if mode is None:
        mode = stat.S_IMODE(destination.stat().st_mode)
        destination.unlink()
    else:
        destination.chmod(mode)
    with atomic_file.open_atomically(destination) as file:
        assert not stat.S_IMODE(os.fstat(file.fileno()).st_mode) & ~mode
        file.write(b"new")
    assert stat.S_IMODE(destination.stat().st_mode) == mode
    assert destination.read_text() == "new" and list(tmp_path.iterdir()) == [destination]
