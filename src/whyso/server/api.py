"""The endpoints that programs call: Shapley values and reasons for JSON rows."""

from __future__ import annotations

import math
import time
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

from starlette.concurrency import run_in_threadpool
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route

from whyso.data.table import Table
from whyso.decisions.policy import DeclineRule, ReasonPolicy
from whyso.decisions.reasons.compute import find_reasons
from whyso.methods.shapley.compute import compute_shapley_values
from whyso.models.attribution import AttributionOptions
from whyso.models.context import Context
from whyso.server.bodies import create_json_response, read_body
from whyso.server.rows import JsonRow, RowParser
from whyso.server.schemas import RequestTypes
from whyso.server.serialization import list_decisions, serialize_values

WARM_UP_ROWS = 8
MAX_INLINE_SECONDS = 0.02


class _Dispatcher:
    """Runs one endpoint's requests on worker threads, or if they are quick on the event loop.

    The hand-over to a thread can take as long as one row's explanation. A row counts as quick if
    the model calls none of the user's code, and the previous single row was quick.
    """

    def __init__(self, parser: RowParser, is_cheap_to_call: bool) -> None:
        self._parser, self._is_cheap_to_call = parser, is_cheap_to_call
        self._row_seconds = math.inf

    async def compute_rows(
        self, compute: Callable[[Table], Response], rows: Sequence[JsonRow]
    ) -> Response:
        if len(rows) > 1 or not self._is_cheap_to_call:
            return await run_in_threadpool(self._parser.compute_rows, compute, rows)
        if self._row_seconds > MAX_INLINE_SECONDS:
            return await run_in_threadpool(self._time_row, compute, rows)
        return self._time_row(compute, rows)

    def _time_row(self, compute: Callable[[Table], Response], rows: Sequence[JsonRow]) -> Response:
        start = time.perf_counter()
        response = self._parser.compute_rows(compute, rows)
        self._row_seconds = time.perf_counter() - start
        return response


def create_api_routes(
    context: Context,
    policy: ReasonPolicy | None,
    bundle_hash: str | None,
    parser: RowParser,
    request_types: RequestTypes,
) -> list[Route]:
    """Return the routes under /v1, after computing one row so that no request pays for setup."""
    policy_hash = policy and policy.checksum
    rule = DeclineRule() if policy is None else DeclineRule.from_policy(policy)

    def compute_explanation(scale: Any, table: Table) -> Response:
        context.model.require_unchanged(context.reference)
        result = compute_shapley_values(context, table, AttributionOptions(scale=scale))
        return create_json_response({"bundle_hash": bundle_hash, **serialize_values(result)})

    def compute_decisions(table: Table) -> Response:
        context.model.require_unchanged(context.reference)
        result = find_reasons(context, table, rule)
        content = {"bundle_hash": bundle_hash, "policy_hash": policy_hash, "rule": result.rule}
        return create_json_response(content | {"unit": result.unit, "rows": list_decisions(result)})

    compute_explanation("score", context.reference.take(slice(1)))
    if policy is not None:
        compute_decisions(context.reference.take(slice(WARM_UP_ROWS)))
    explain, decide = (_Dispatcher(parser, context.model.is_cheap_to_call) for _ in range(2))

    async def explain_rows(request: Request) -> Response:
        body = await read_body(request, request_types.explain)
        return await explain.compute_rows(partial(compute_explanation, body.scale), body.rows)

    async def decide_rows(request: Request) -> Response:
        if policy is None:
            raise HTTPException(409, "The service has no policy. Start it with one (--policy).")
        body = await read_body(request, request_types.reasons)
        return await decide.compute_rows(compute_decisions, body.rows)

    return [
        Route("/v1/explain", explain_rows, methods=["POST"]),
        Route("/v1/reasons", decide_rows, methods=["POST"]),
    ]
