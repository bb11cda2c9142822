"""`whyso serve`."""

from __future__ import annotations

import gc
import os
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from whyso.cli import options as shared
from whyso.cli.model_options import TRUST_PICKLE_OPTION

if TYPE_CHECKING:
    from whyso.decisions.policy import ReasonPolicy

PORT_OPTION = click.option(
    "--port",
    type=click.IntRange(0, 65535),
    metavar="N",
    help="The port; 8000 by default, and 0 takes a free one.",
)


@click.command("serve")
@click.argument("bundle", type=click.Path(exists=True, dir_okay=False, path_type=Path))
@PORT_OPTION
@click.option("--host", metavar="ADDRESS", help="The address to bind; 127.0.0.1 by default.")
@click.option(
    "--allowed-host",
    "allowed_hosts",
    multiple=True,
    metavar="NAME",
    help="A further name that the Host header may have. Repeat it for several.",
)
@shared.POLICY_OPTION
@shared.create_count_option("--max-rows", "Rows in one request; 1,000 by default.")
@shared.create_count_option("--max-body-bytes", "Bytes in one request; 4 MiB by default.")
@click.option("--allow-unseen", is_flag=True, help="Pass unknown labels to the model.")
@click.option("--explorer/--no-explorer", default=True, help="Serve the page too.")
@click.option("--real-cases", is_flag=True, help="Show rows of the reference on the page.")
@TRUST_PICKLE_OPTION
def command(bundle: Path, policy: ReasonPolicy | None, trust_pickle: bool, **options: Any) -> None:
    """Serve a BUNDLE's Shapley values, reasons and explorer page over HTTP, until Ctrl-C.

    Any host other than a loopback address needs a token, in the environment variable WHYSO_TOKEN.
    """
    from whyso.server.settings import ServerSettings

    options = {name: value for name, value in options.items() if value is not None}
    settings = ServerSettings(token=os.environ.get("WHYSO_TOKEN"), **options)
    from whyso.server.service import Service
    from whyso.storage.bundle import read_bundle

    # Concurrent requests supply the parallelism.
    context, stored_policy, bundle_hash = read_bundle(bundle, trust_pickle, 1)
    service = Service(context, policy or stored_policy, bundle_hash, settings)
    gc.freeze()  # or a full collection of the imported modules would delay some requests
    click.echo(service.url)
    service.wait_until_interrupted()
