import gc
import os
from functools import partialmethod

import pytest

# The models here are tiny, and OpenMP threads that spin in several workers at once starve them.
os.environ.setdefault("OMP_NUM_THREADS", "1")
os.environ.setdefault("OMP_WAIT_POLICY", "passive")  # LightGBM sets its own thread count

gc.set_threshold(20_000)  # each full collection scans the objects of every imported library


@pytest.fixture(autouse=True)
def seed_global_generator():
    """An estimator without a `random_state` breaks ties between splits with NumPy's generator."""
    import numpy as np  # after the thread counts are set

    np.random.seed(0)  # noqa: NPY002


@pytest.fixture(autouse=True, scope="session")
def separate_standard_error():
    """Give click 8.1's runner the streams of later releases: `stdout`, `stderr`, and both."""
    from click.testing import CliRunner, Result

    with pytest.MonkeyPatch.context() as patch:
        if hasattr(CliRunner(), "mix_stderr"):
            patch.setattr(
                CliRunner, "__init__", partialmethod(CliRunner.__init__, mix_stderr=False)
            )
            patch.setattr(Result, "output", property(lambda result: result.stderr + result.stdout))
        yield
