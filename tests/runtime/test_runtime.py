"""Compilation, imports, progress and interruption, tested from outside the process."""

import os
import select
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import pytest

import whyso

# Compiles only the small kernels that converting a model needs.
CONVERT_TREE = """
import numpy as np, whyso
from sklearn.tree import DecisionTreeRegressor
x = np.arange(8.0).reshape(4, 2)
print(whyso.Explainer(DecisionTreeRegressor().fit(x, x[:, 0]), x))
"""
LONG_RUN = """
import signal, numpy as np, whyso
signal.signal(signal.SIGINT, signal.default_int_handler)  # a background job inherits "ignore"
from sklearn.ensemble import ExtraTreesRegressor
x = np.random.default_rng(0).normal(size=(3000, 20))
explainer = whyso.Explainer(ExtraTreesRegressor(50).fit(x, x.sum(axis=1)), x)
explainer.shap(x[:1], method="path")
explainer.shap(np.tile(x, (300, 1)), method="path")
"""


def run_python(code, **environment):
    return subprocess.run(
        [sys.executable, "-c", code],
        env=os.environ | environment,
        capture_output=True,
        text=True,
        check=True,
    )


def test_the_first_run_reports_compilation_and_the_second_uses_the_cache(tmp_path):
    first, second = (run_python(CONVERT_TREE, NUMBA_CACHE_DIR=str(tmp_path)) for _ in range(2))
    assert first.stderr.count("compiling") == 1
    assert second.stderr == ""
    assert "(trees)" in second.stdout


def test_an_install_without_a_writable_cache_directory_runs(tmp_path):
    package_copy = tmp_path / "whyso"
    shutil.copytree(
        Path(whyso.__file__).parent, package_copy, ignore=shutil.ignore_patterns("__pycache__")
    )
    # A file at the directory's path blocks even the superuser, unlike permissions.
    blocking_file = package_copy / "kernels" / "__pycache__"
    blocking_file.touch()
    cache_variables = dict.fromkeys(
        ["HOME", "XDG_CACHE_HOME", "NUMBA_CACHE_DIR"], str(blocking_file)
    )
    result = run_python(
        CONVERT_TREE + "print(whyso.__file__)", PYTHONPATH=str(tmp_path), **cache_variables
    )
    assert "(trees)" in result.stdout
    assert str(package_copy) in result.stdout
    assert not list(tmp_path.rglob("*.nbi"))


def test_a_linear_model_imports_neither_numba_nor_rich():
    code = """
import sys, numpy as np, whyso
from sklearn.linear_model import Ridge
preloaded = set(sys.modules)
print(whyso.Explainer(Ridge().fit(np.eye(3), range(3)), np.eye(3)).shap().route)
print(*set(sys.modules) - preloaded)
"""
    route, *modules = run_python(code).stdout.split()
    assert route == "linear"
    assert not [name for name in modules if name.startswith(("numba", "rich"))]


@pytest.mark.skipif(sys.platform == "win32", reason="needs a pseudo-terminal")
def test_a_long_run_shows_progress_on_a_terminal_and_stops_on_ctrl_c():
    reader_fd, terminal_fd = os.openpty()
    process = subprocess.Popen(
        [sys.executable, "-c", LONG_RUN], stderr=terminal_fd, env=os.environ | {"TERM": "xterm"}
    )
    os.close(terminal_fd)
    output = b""
    try:
        while output.count(b"Shapley values") < 12 and select.select([reader_fd], [], [], 120)[0]:
            output += os.read(reader_fd, 4096)
        assert b"%" in output
        process.send_signal(signal.SIGINT)
        assert process.wait(timeout=60) == -signal.SIGINT  # the whole run takes many minutes
    finally:
        process.kill()
        os.close(reader_fd)


def test_a_long_run_shows_progress_in_a_notebook():
    from jupyter_client.manager import run_kernel

    code = """
import time, numpy as np, whyso
def predict_slowly(x):
    time.sleep(0.4)
    return x.prod(axis=1)
x = np.random.default_rng(0).normal(size=(400, 8))
whyso.Explainer(predict_slowly, x).shap(x[:12])
"""
    messages = []
    with run_kernel() as kernel:  # it listens on 127.0.0.1
        reply = kernel.execute_interactive(code, output_hook=messages.append, timeout=120)
    assert reply["content"]["status"] == "ok"
    updates = [
        m["content"]["data"]["text/html"]
        for m in messages
        if m["msg_type"] == "update_display_data"
    ]
    assert "Shapley values" in updates[0] and "%" in updates[0]
    assert updates[-1] == ""
    assert not [message for message in messages if message["msg_type"] == "stream"]
