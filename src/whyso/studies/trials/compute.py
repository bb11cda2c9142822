"""Running the unfinished trials in parallel."""

from __future__ import annotations

from contextlib import closing, nullcontext
from os import PathLike
from typing import Any

from joblib import Parallel, delayed
from joblib.parallel import get_active_backend

from whyso.data.arguments import validate_integer
from whyso.runtime.progress import Progress
from whyso.studies.trials.serialization import serialize_settings
from whyso.studies.trials.settings import Settings
from whyso.studies.trials.storage import resume_run

MAX_TRIALS = 100_000


def run_trials(
    n: int, settings: Settings, path: str | PathLike[str] | None, workers: int | None
) -> list[dict[str, Any]]:
    """Return the first `n` trials in order. Those in `path` are reused, and the rest are added."""
    if (n := validate_integer("n", n, 1)) > MAX_TRIALS:
        raise ValueError(f"`n` is {n:,}, and the limit is {MAX_TRIALS:,}. Pass fewer.")
    if workers is None or workers == -1:
        workers = get_active_backend()[1] or -1
    else:
        validate_integer("workers", workers, 1)
    in_memory: Any = nullcontext(({}, lambda trial: None))
    storage = in_memory if path is None else resume_run(path, serialize_settings(settings))
    with storage as (finished, save_trial):
        if pending := [index for index in range(n) if index not in finished]:
            # One trial to a task, collected as it ends, so that no finished trial waits unsaved.
            parallel = Parallel(workers, return_as="generator_unordered", batch_size=1)
            results = parallel(delayed(_run_in_worker)(settings, index) for index in pending)
            with Progress("Trials", len(pending)) as progress, closing(results):
                for trial in results:
                    save_trial(trial)
                    finished[trial["trial"]] = trial
                    progress.advance(1)
    return [finished[index] for index in range(n)]


def _run_in_worker(settings: Settings, index: int) -> dict[str, Any]:
    from whyso.studies.trials.trial import run_trial  # only the workers need the model libraries

    return run_trial(settings, index)
