"""The explorer's static files, and the endpoints that only its page calls."""

from __future__ import annotations

from collections.abc import Callable
from functools import cache, partial
from pathlib import Path
from threading import Lock
from typing import Any

from starlette.concurrency import run_in_threadpool
from starlette.requests import Request
from starlette.responses import FileResponse, Response
from starlette.routing import BaseRoute, Mount, Route
from starlette.staticfiles import StaticFiles

from whyso.decisions.policy import ReasonPolicy
from whyso.models.context import Context
from whyso.results.json_values import to_json_value
from whyso.server.bodies import create_json_response, read_body
from whyso.server.explorer.figures import Explorer
from whyso.server.explorer.view import View
from whyso.server.rows import RowParser
from whyso.server.settings import ServerSettings

_STATIC_DIRECTORY = Path(__file__).parent / "static"
_PANELS = {
    "case": Explorer.decide_case,
    "waterfall": Explorer.compute_waterfall,
    "curve": Explorer.compute_curve,
    "recourse": Explorer.suggest_changes,
    "cohort": Explorer.summarize_cohort,
}
Compute = Callable[[Explorer, Any], Any]


def create_explorer_routes(
    context: Context, policy: ReasonPolicy | None, parser: RowParser, settings: ServerSettings
) -> list[BaseRoute]:
    """Return the routes of the page, of its files, and of each panel's figures."""
    # It explains the reference, so it is created only when someone opens the page.
    get_explorer = cache(partial(Explorer, context, policy, parser, settings.real_cases))
    lock = Lock()

    def create_response(compute: Compute, argument: Any) -> Response:
        context.model.require_unchanged(context.reference)
        with lock:
            explorer = get_explorer()
        return create_json_response(to_json_value(compute(explorer, argument)))

    def describe_model(_: Request) -> Response:
        return create_response(Explorer.describe_model, settings.changeable)

    async def compute_panel(compute: Compute, request: Request) -> Response:
        return await run_in_threadpool(create_response, compute, await read_body(request, View))

    return [
        Route("/", lambda _: FileResponse(_STATIC_DIRECTORY / "index.html")),
        Route("/explorer/model", describe_model),
        *(
            Route(f"/explorer/{name}", partial(compute_panel, compute), methods=["POST"])
            for name, compute in _PANELS.items()
        ),
        Mount("/static", StaticFiles(directory=_STATIC_DIRECTORY)),
    ]
