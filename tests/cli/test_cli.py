import os
import signal
import subprocess
import sys

import pytest
from click.testing import CliRunner

import whyso
from whyso.cli import main
from whyso.cli.demo import MANIFEST_PATH
from whyso.kernels.precompiling.manifest import read_manifest

WHYSO = [sys.executable, "-X", "importtime", "-m", "whyso"]


def test_help_loads_no_heavy_library():
    result = subprocess.run([*WHYSO, "--help"], capture_output=True, text=True, check=True)
    imported = {line.rpartition("|")[2].strip() for line in result.stderr.splitlines()}
    assert "demo" in result.stdout and "click" in imported
    assert not imported & {"numba", "numpy", "pandas", "sklearn", "matplotlib"}


@pytest.mark.parametrize("command", ["performance", "gap", "alternatives", "audit"])
def test_help_lists_expect_only_where_it_applies(command):
    is_listed = "--expect" in CliRunner().invoke(main, [command, "--help"]).output
    assert is_listed == (command == "audit")


def test_version_option_prints_the_package_version():
    assert CliRunner().invoke(main, ["--version"]).output == f"whyso {whyso.__version__}\n"


def test_the_demo_writes_its_page_and_prints_the_path(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    result = CliRunner().invoke(main, ["demo"], catch_exceptions=False)
    page = tmp_path.resolve() / "whyso-demo.html"
    assert (result.exit_code, result.stdout.splitlines()[-1]) == (0, str(page))
    text = page.read_text(encoding="utf-8")
    for expected in ("income over $50,000", "Capital gains", "All 24,420", "values are exact"):
        assert expected in text
    assert page.stat().st_size < 2_000_000
    assert "additive scorecard" in text
    for entry in read_manifest(MANIFEST_PATH):
        is_current = entry.create_signature() in entry.get_dispatcher().signatures
        assert is_current, f"{entry.name} is outdated. Run benchmarks/record_demo_kernels.py."


def test_an_error_is_one_line_on_standard_error(tmp_path):
    command = [sys.executable, "-m", "whyso", "demo", "--out", tmp_path / "absent" / "page.html"]
    result = subprocess.run(command, capture_output=True, text=True)
    assert (result.returncode, result.stdout) == (1, "")
    assert result.stderr.count("\n") == 1 and "absent. Create it" in result.stderr


@pytest.mark.skipif(sys.platform == "win32", reason="sends a POSIX signal")
def test_ctrl_c_leaves_no_traceback_and_no_file(tmp_path):
    def restore_sigint_handler():
        signal.signal(signal.SIGINT, signal.SIG_DFL)  # a background job inherits "ignore"

    with subprocess.Popen(
        [*WHYSO, "demo"],
        cwd=tmp_path,
        stderr=subprocess.PIPE,
        text=True,
        preexec_fn=restore_sigint_handler,
    ) as process:
        next(line for line in process.stderr if line.strip().endswith("whyso.demo"))
        process.send_signal(signal.SIGINT)
        remaining_output = process.stderr.read()
    assert process.returncode == 1
    assert "Aborted" in remaining_output and "Traceback" not in remaining_output
    assert not list(tmp_path.iterdir())


def test_results_print_on_a_cp1252_console():
    program = """
import pandas as pd, whyso
rows = pd.DataFrame({"Łódź": [1.0, 5.0]})
print(whyso.Explainer(lambda frame: frame["Łódź"], rows).shap(rows[:1]))
print("≤ ±")
"""
    environment = os.environ | {"PYTHONIOENCODING": "cp1252", "PYTHONUTF8": "0"}
    output = subprocess.check_output([sys.executable, "-c", program], env=environment)
    for expected in "-2", "\\u0141ód\\u017a", "<= ±":
        assert expected in output.decode("cp1252")
