"""Mutates the files of small fitted models, and explains whatever still loads.

    python tests/fuzz_model_files.py ROUNDS [FIRST_ROUND [NAME ...]]

Each round mutates each file once. A line is printed before each attempt, so that the last one
names the cause of a crash. The run fails unless every attempt ends in an error or in values.
"""

import faulthandler
import io
import json
import re
import sys
import zipfile
import zlib
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
from model_file_cases import FILES, get_fitted_case, serialize_case

import whyso
from whyso.models.files import load_model_file

INTEGERS = [-(2**31), -2, -1, 0, 1, 2, 3, 5, 7, 64, 255, 10**6, 2**31 - 1]
# Training parameters and metrics fill much of a small file, and do not affect predictions.
IRRELEVANT = re.compile(
    rb'(?s)\nparameters:.*end of parameters|\{"(metrics|name|detailed_profile)[ -~]+'
)


def choose_item(rng, items):
    return items[rng.integers(len(items))]


def mutate_bytes(data, rng):
    ignored = [range(*match.span()) for match in IRRELEVANT.finditer(data)]
    offsets = rng.integers(len(data), size=5).tolist()
    offset = next((k for k in offsets if not any(k in span for span in ignored)), offsets[0])
    kind, length = rng.integers(8), int(rng.integers(1, 30))
    if kind == 0:
        return data[:offset]
    if kind == 1:
        return data[:offset] + data[choose_item(rng, [offset + length, max(offset - length, 0)]) :]
    if kind < 4:
        offset -= offset % 4
        return (
            data[:offset]
            + choose_item(rng, INTEGERS).to_bytes(4, "little", signed=True)
            + data[offset + 4 :]
        )
    byte = data[offset] ^ 1 << int(rng.integers(8)) if kind < 6 else int(rng.integers(9))
    return data[:offset] + bytes([byte]) + data[offset + 1 :]


def mutate_text(data, rng):
    if rng.random() < 0.2:
        lines = data.split(b"\n")
        del lines[rng.integers(len(lines))]
        return b"\n".join(lines)
    body = data.partition(b"end of trees")[0]
    number = choose_item(rng, list(re.finditer(rb"-?\d[\d.e+-]*", body)))
    new = str(choose_item(rng, [*INTEGERS, "", "nan", "1e999", "0.5", "1 1"])).encode()
    return data[: number.start()] + new + data[number.end() :]


def iter_entries(node):
    """Yield each container in a JSON document, with each of its keys."""
    keys = node if isinstance(node, dict) else range(len(node)) if isinstance(node, list) else ()
    for key in keys:
        yield node, key
        if key != "params":
            yield from iter_entries(node[key])


def mutate_json(data, rng):
    document = json.loads(data)
    node, key = choose_item(rng, list(iter_entries(document)))
    if rng.random() < 0.2:
        del node[key]
    elif rng.random() < 0.15:
        node[key] = choose_item(rng, [None, [], {}, "x", 0.5, 1e300, 1])
    elif isinstance(node[key], list):
        node[key] = choose_item(rng, [node[key][:-1], node[key] * 2, node[key][::-1]])
    elif isinstance(node[key], str | float):
        node[key] = type(node[key])(choose_item(rng, INTEGERS))
    else:
        node[key] = choose_item(rng, INTEGERS)
    return json.dumps(document).encode()


def mutate_archive(data, rng):
    """Return the zip archive with one member mutated, and valid checksums."""
    source, target = zipfile.ZipFile(io.BytesIO(data)), io.BytesIO()
    trees = [name for name in source.namelist() if b"left" in source.read(name)[:200]]
    chosen = choose_item(
        rng, choose_item(rng, [["schema.json"], source.namelist(), trees or ["schema.json"]])
    )
    with zipfile.ZipFile(target, "w") as archive:
        for name in source.namelist():
            content = source.read(name)
            if name == chosen:
                content = (mutate_json if name == "schema.json" else mutate_bytes)(content, rng)
            archive.writestr(name, content)
    return target.getvalue()


MUTATORS = {"json": mutate_json, "txt": mutate_text, "skops": mutate_archive}


def run_attempt(name, round_index, directory):
    rng = np.random.default_rng([round_index, zlib.crc32(name.encode())])
    mutate = MUTATORS.get(name.rpartition(".")[2], mutate_bytes)
    path, rows = Path(directory, name), get_fitted_case(name)[1][:40]
    path.write_bytes((mutate if rng.random() < 0.8 else mutate_bytes)(serialize_case(name), rng))
    try:
        result = whyso.Explainer(load_model_file(path), rows, threads=1).shap(rows[:2])
    except ValueError:
        return "refused"
    except AttributeError:  # an estimator that lacks an attribute fails only when it predicts
        if name.startswith("skops"):
            return "refused"
        raise
    assert np.isfinite(result.values).all()
    return "explained"


def main(round_count, first_round="0", *names):
    with TemporaryDirectory() as directory:
        for round_index in range(int(first_round), int(first_round) + int(round_count)):
            for name in names or FILES:
                print(round_index, name, end=": ", flush=True)
                faulthandler.dump_traceback_later(300, exit=True)  # a loop in native code
                print(run_attempt(name, round_index, directory), flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
