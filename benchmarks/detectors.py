"""The audit's checks as detectors, on seeds that set no threshold.

Run as a script, it takes the checks and the number of seeds.
"""

import argparse
import sys
from collections import Counter
from importlib.util import find_spec
from pathlib import Path

from joblib import Parallel, delayed

from whyso.audit.checks import CHECKS

sys.path.append(str(Path(__file__).parent.parent / "tests"))
from planted import get_faults, is_detected
from planted.sound import KINDS, create_explainer
from task_cases import TASK_CASES, create_task_case

FIRST_SEED, SEED_COUNT = 1000, 9  # the thresholds were set on seeds below 100
MIN_DETECTION_RATE, MAX_FALSE_ALARM_RATE = 0.95, 0.10


def run_trial(check, index, size, seed):
    fault = get_faults(check)[index]
    return is_detected(check, fault.build(seed, size), requires_features=size != fault.clean)


def find_false_alarms(seed):
    return sorted({finding.check for finding in create_explainer(seed).audit().defects})


def measure_check(check, seeds, parallel):
    for index, fault in enumerate(get_faults(check)):

        def count_detections(size, index=index):
            return sum(parallel(delayed(run_trial)(check, index, size, seed) for seed in seeds))

        material = fault.material[:1]  # the hardest to find
        counts = {size: count_detections(size) for size in (fault.clean, *fault.slight, *material)}
        cells = [
            "; ".join(f"{size:,g}: {counts[size]}" for size in sizes)
            for sizes in ([fault.clean], fault.slight, material)
        ]
        is_missed = counts[material[0]] < MIN_DETECTION_RATE * len(seeds)
        line = " | ".join([f"`{check}`", f"{fault.name} ({fault.size_description})", *cells])
        yield f"| {line}{' **missed**' * is_missed} |"


def measure_sound_models(seeds, parallel):
    alarms = parallel(delayed(find_false_alarms)(seed) for seed in seeds)
    raised = sum(map(bool, alarms))
    missed = " **missed**" * (raised > MAX_FALSE_ALARM_RATE * len(seeds))
    counts = Counter(check for checks in alarms for check in checks)
    listed = ", ".join(f"`{check}` {count}" for check, count in counts.items()) or "none"
    yield f"\nThe default audit found a defect in {raised} of {len(seeds)} sound models{missed}"
    yield f"({', '.join(KINDS)}). Defects by check: {listed}."


def get_quality_status(name, seed, signal):
    return create_task_case(name, seed, signal).audit(checks=["model_quality"]).status


def measure_tasks(seeds, parallel):
    """Yield the statuses of `model_quality` on a sound model and on noise, for each task."""
    yield "\n| `model_quality` on | A sound model | A model of noise |\n|---|---|---|"
    for name in TASK_CASES:
        tallies = [
            Counter(parallel(delayed(get_quality_status)(name, seed, signal) for seed in seeds))
            for signal in (1, 0)
        ]
        cells = [", ".join(f"{n} {status}" for status, n in t.most_common()) for t in tallies]
        yield f"| {name} | {' | '.join(cells)} |"


def run_benchmarks(threads, checks=(), seed_count=SEED_COUNT):
    """Yield lines of Markdown. Without `checks`, it also measures the whole audit and the tasks."""
    seeds = range(FIRST_SEED, FIRST_SEED + seed_count)
    yield f"| Check | Fault (size) | No fault | Slight | Material, of {seed_count} seeds |"
    yield "|---|---|---|---|---|"
    with Parallel(threads) as parallel:
        for check in checks or [check for check in CHECKS if find_spec(f"planted.{check}")]:
            yield from measure_check(check, seeds, parallel)
        if not checks:
            yield from measure_sound_models(seeds, parallel)
            yield from measure_tasks(seeds, parallel)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("checks", nargs="*")
    parser.add_argument("--seeds", type=int, default=50)
    arguments = parser.parse_args()
    for line in run_benchmarks(-1, arguments.checks, arguments.seeds):
        print(line, flush=True)
