"""`whyso demo`."""

from __future__ import annotations

from contextlib import nullcontext
from pathlib import Path

import click
from click.core import ParameterSource

from whyso.cli.options import create_page_option
from whyso.cli.serve import PORT_OPTION
from whyso.runtime.forked_map import allow_forking
from whyso.runtime.garbage import defer_garbage_collection
from whyso.runtime.threads import resolve_thread_count

MANIFEST_PATH = Path(__file__).with_name("demo_kernels.json")  # see `record_demo_kernels.py`


@click.command("demo")
@create_page_option("whyso-demo.html")
@click.option("--serve", is_flag=True, help="Start the explorer instead of writing the report.")
@PORT_OPTION
def command(out: Path, serve: bool, port: int | None) -> None:
    """Fit a model on the bundled Census data and write its report."""
    if serve:
        if click.get_current_context().get_parameter_source("out") != ParameterSource.DEFAULT:
            raise click.UsageError("--serve writes no report, so drop --out.")
        from whyso.demo import start_demo_service

        service = start_demo_service(port)
        click.echo(service.url)
        service.wait_until_interrupted()
        return
    if port is not None:
        raise click.UsageError("--port needs --serve.")
    click.echo(_write_report(out).absolute())


@defer_garbage_collection(2_000_000)  # the data is small, so uncollected cycles hold little
def _write_report(path: Path) -> Path:
    from whyso.kernels.precompiling.pool import precompile_kernels

    with precompile_kernels(MANIFEST_PATH) as has_workers:  # they run during the imports below
        from threadpoolctl import threadpool_limits

        from whyso.demo import write_demo_report

        # Idle OpenMP and BLAS threads spin, which would take CPUs from the workers.
        limits = threadpool_limits(1) if has_workers else nullcontext()
        with limits, allow_forking(resolve_thread_count(None)):
            return write_demo_report(path)
