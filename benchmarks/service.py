"""`whyso serve` for XGBoost on Census with 100,000 reference rows: its API, and its page.

The service runs in its own process. Latencies are medians over a kept-alive connection, and include
the client's time.
"""

import json
import shutil
import socket
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import partial
from itertools import cycle
from pathlib import Path
from statistics import median

import httptools
import numpy as np
import pandas as pd
import psutil
from playwright.sync_api import sync_playwright
from timing import create_limit_row, create_row
from xgboost import XGBClassifier

import whyso
from whyso.datasets import load_census

REFERENCE_ROWS, REQUEST_ROWS, CLIENT_COUNT = 100_000, 200, 32
MAX_PREDICTIONS, MAX_REDRAW_MS, MAX_MEMORY_GROWTH = 3, 100, 1.05
LOAD_SECONDS = 60
POLICY = whyso.ReasonPolicy(adverse=0, cutoff=0.8)
VIEW = {
    "changeable": {
        "hours_per_week": {"direction": "up"},
        "occupation": {"direction": "any"},
        "capital_gain": {"direction": "up"},
    }
}
# The control of each interaction, and the values that it gets in turn. The applicant stays
# declined, so that every redraw includes reasons and a search for recourse.
INTERACTIONS = {
    "another case": ("#case", range(100, 70, -3)),
    "a changed value": ("#fields label:has-text('hours_per_week') input", range(20, 30)),
    "a moved cutoff": ("#cutoff-slider", range(50, 60)),
    "another curve": ("#curve-field", ["occupation", "capital_gain"] * 5),
    "a recourse bound": ("[aria-label='hours_per_week: at most']", range(60, 70)),
    "a cohort filter": ("#filter-low", range(30, 40)),
}
# Returns the milliseconds from an input to the end of the frame in which no panel is busy.
MEASURE_REDRAW = """async (control, value) => {
  const start = performance.now();
  control.value = value;
  if (control.form) control.form.requestSubmit();
  else control.dispatchEvent(new Event("input", { bubbles: true }));
  const isBusy = () => document.querySelector("[aria-busy=true]");
  if (!isBusy()) throw new Error("The interaction changed nothing.");
  await new Promise((resolve) => {
    const observer = new MutationObserver(() => isBusy() || resolve(observer.disconnect()));
    observer.observe(document.body, { subtree: true, attributeFilter: ["aria-busy"] });
  });
  await new Promise((resolve) => requestAnimationFrame(() => setTimeout(resolve)));
  if (document.querySelector(".stale, #summary .approved")) throw new Error("No decline is shown.");
  return performance.now() - start;
}"""


class Client:
    """An HTTP client that adds little time of its own, unlike `http.client`."""

    def __init__(self, port):
        self._socket = socket.create_connection(("127.0.0.1", port))
        self._socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self._parser, self._is_complete = httptools.HttpResponseParser(self), False

    def on_message_complete(self):
        self._is_complete = True

    def send_request(self, path, body=b""):
        """Wait for the response, and raise unless its status is 200."""
        head = (
            f"{'POST' if body else 'GET'} {path} HTTP/1.1\r\nHost: localhost\r\n"
            f"Content-Type: application/json\r\nContent-Length: {len(body)}\r\n\r\n"
        )
        self._socket.sendall(head.encode() + body)
        self._is_complete = False
        while not self._is_complete:
            if not (data := self._socket.recv(2**16)):
                raise ConnectionError(f"The service closed the connection for {path}.")
            self._parser.feed_data(data)
        if (status := self._parser.get_status_code()) != 200:
            raise RuntimeError(f"{path} returned status {status}.")

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self._socket.close()


@contextmanager
def start_service(model, X):
    """Yield the port and the process of a service, with a resample of `X` as its reference."""
    reference = X.take(np.random.default_rng(0).integers(len(X), size=REFERENCE_ROWS), axis=0)
    with tempfile.TemporaryDirectory() as directory:
        path = whyso.Explainer(model, reference).save_bundle(Path(directory, "a.whyso"), POLICY)
        command = [sys.executable, "-m", "whyso", "serve", path, "--port", "0"]
        with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
            try:
                yield int(process.stdout.readline().rpartition(":")[2]), psutil.Process(process.pid)
            finally:
                process.terminate()


def measure_latency(call, arguments):
    """Return the median milliseconds of `call`, in a second pass over `arguments`."""
    durations = []
    for argument in arguments * 2:
        start = time.perf_counter()
        call(argument)
        durations.append(time.perf_counter() - start)
    return 1e3 * median(durations[len(arguments) :])


def create_bodies(X):
    rows = X[:REQUEST_ROWS]
    frame = rows if isinstance(rows, pd.DataFrame) else pd.DataFrame(rows).add_prefix("x")
    return [
        json.dumps({"rows": [row]}).encode() for row in json.loads(frame.to_json(orient="records"))
    ]


def measure_endpoints(port, model, X, description):
    baseline = measure_latency(model.predict_proba, [X[k : k + 1] for k in range(REQUEST_ROWS)])
    with Client(port) as client:
        for path in "/v1/explain", "/v1/reasons":
            latency = measure_latency(partial(client.send_request, path), create_bodies(X))
            name = f"Service, one row, {path}, XGBoost fitted on {description}"
            yield create_row(name, latency, baseline, "predict_proba", 1 / MAX_PREDICTIONS, "ms")


def measure_documents(port):
    with Client(port) as client:
        for path in "/health", "/openapi.json":
            latency = measure_latency(client.send_request, [path] * 10)
            yield create_limit_row(f"Service, {path}", latency, MAX_REDRAW_MS, "ms")


def measure_redraws(port):
    flags = ["--disable-background-networking", "--disable-component-update", "--disable-sync"]
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"), args=flags)
        tab = browser.new_page(viewport={"width": 1360, "height": 1400})
        tab.set_default_timeout(300_000)
        tab.goto(f"http://127.0.0.1:{port}/#{json.dumps(VIEW)}")
        tab.wait_for_selector("#recourse[aria-busy=false]")
        tab.select_option("#filter-field", "age")
        for name, (selector, values) in INTERACTIONS.items():
            control = tab.locator(selector)
            duration = median(control.evaluate(MEASURE_REDRAW, str(value)) for value in values)
            name = f"Explorer in Chromium, every panel redrawn after {name}"
            yield create_limit_row(name, duration, MAX_REDRAW_MS, "ms")
        browser.close()


def measure_load(port, process, bodies, seconds):
    """Return a row that compares the last memory use with an early one. An error is raised."""
    deadline = time.monotonic() + seconds

    def run_client(offset):
        count, paths = 0, cycle(["/v1/explain", "/v1/reasons"])
        with Client(port) as client:
            while time.monotonic() < deadline:
                client.send_request(next(paths), bodies[(offset + count) % len(bodies)])
                count += 1
        return count

    with ThreadPoolExecutor(CLIENT_COUNT) as pool:
        counts = pool.map(run_client, range(CLIENT_COUNT))
        time.sleep(seconds / 6)
        first = process.memory_info().rss / 2**20
        request_count = sum(counts)
    name = f"Service, memory after {request_count:,} requests by {CLIENT_COUNT} clients"
    last, peer_name = process.memory_info().rss / 2**20, f"after the first sixth of {seconds} s"
    return create_row(name, last, first, peer_name, 1 / MAX_MEMORY_GROWTH, "MiB")


def run_benchmarks(threads):
    X, y = load_census()
    model = XGBClassifier(enable_categorical=True, n_jobs=threads).fit(X, y)
    with start_service(model, X) as (port, process):
        yield from measure_endpoints(port, model, X, "a frame with categories")
        yield from measure_documents(port)
        yield measure_load(port, process, create_bodies(X), LOAD_SECONDS)
        yield from measure_redraws(port)
    codes = {name: column.cat.codes for name, column in X.select_dtypes("category").items()}
    array = X.assign(**codes).to_numpy(float)
    model = XGBClassifier(n_jobs=threads).fit(array, y)
    with start_service(model, array) as (port, _):
        yield from measure_endpoints(port, model, array, "a NumPy array")
