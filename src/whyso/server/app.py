"""The ASGI application: its routes, its access control and its error responses."""

from __future__ import annotations

import logging
import secrets
import traceback
from typing import Any

from starlette.applications import Starlette
from starlette.datastructures import Headers
from starlette.exceptions import HTTPException
from starlette.middleware import Middleware
from starlette.middleware.trustedhost import TrustedHostMiddleware
from starlette.requests import ClientDisconnect, Request
from starlette.responses import Response
from starlette.routing import BaseRoute, Route
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from whyso.decisions.policy import ReasonPolicy
from whyso.models.context import Context
from whyso.runtime.version import VERSION
from whyso.server import schemas
from whyso.server.api import create_api_routes
from whyso.server.bodies import create_json_response
from whyso.server.explorer.routes import create_explorer_routes
from whyso.server.rows import InputError, RowParser
from whyso.server.settings import LOOPBACK_HOSTS, ServerSettings

LOGGER = logging.getLogger("whyso.server")
_CONTENT_SECURITY_POLICY = (
    b"default-src 'none'; script-src 'self'; style-src 'self'; connect-src 'self'; "
    b"img-src data:; base-uri 'none'; form-action 'none'; frame-ancestors 'none'; "
    b"require-trusted-types-for 'script'"
)
_RESPONSE_HEADERS = [
    (b"content-security-policy", _CONTENT_SECURITY_POLICY),
    (b"cache-control", b"no-store"),
    (b"referrer-policy", b"no-referrer"),
    (b"x-content-type-options", b"nosniff"),
]


def create_app(
    context: Context, policy: ReasonPolicy | None, bundle_hash: str | None, settings: ServerSettings
) -> Starlette:
    """Return the application for an Explainer's context, policy and bundle hash."""
    parser = RowParser(context, settings.allow_unseen)
    request_types = schemas.create_request_types(parser.columns, settings.max_rows)

    async def get_health(_: Request) -> Response:
        health = schemas.Health(status="ok", version=VERSION, bundle_hash=bundle_hash)
        return create_json_response(health.model_dump())

    def get_schema(_: Request) -> Response:
        has_token = settings.token is not None
        return create_json_response(schemas.create_openapi_schema(request_types, has_token))

    routes: list[BaseRoute] = [
        *create_api_routes(context, policy, bundle_hash, parser, request_types),
        Route("/health", get_health),
        Route("/openapi.json", get_schema),
    ]
    if settings.explorer:
        routes += create_explorer_routes(context, policy, parser, settings)
    hosts = [*LOOPBACK_HOSTS, settings.url_host, *settings.allowed_hosts]
    middleware = [
        Middleware(_PrivacyMiddleware),
        Middleware(TrustedHostMiddleware, allowed_hosts=hosts, www_redirect=False),
    ]
    if settings.token is not None:
        middleware.append(Middleware(_TokenMiddleware, token=settings.token))
    return Starlette(
        routes=routes,
        middleware=middleware,
        exception_handlers={InputError: _handle_input_error, HTTPException: _handle_http_error},
        max_body_size=settings.max_body_bytes,
    )


async def _handle_input_error(_: Request, error: Any) -> Response:
    content = {"detail": str(error), "row": error.row, "column": error.column}
    return create_json_response(content, 422)


async def _handle_http_error(_: Request, error: Any) -> Response:
    return create_json_response({"detail": error.detail}, error.status_code, error.headers)


class _TokenMiddleware:
    """Requires the bearer token, except for /health and the page's files, which hold no data."""

    def __init__(self, app: ASGIApp, token: str) -> None:
        self._app, self._token = app, token.encode()

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        scheme, _, token = Headers(scope=scope).get("authorization", "").partition(" ")
        is_public = scope["path"] in ("/", "/health") or scope["path"].startswith("/static/")
        is_valid = scheme.lower() == "bearer" and secrets.compare_digest(
            token.encode(), self._token
        )
        if is_public or is_valid:
            await self._app(scope, receive, send)
        else:
            content = {"detail": "The token is absent or invalid."}
            response = create_json_response(content, 401, {"WWW-Authenticate": "Bearer"})
            await response(scope, receive, send)


class _PrivacyMiddleware:
    """Adds the security headers, and logs an exception without its message, which may hold data."""

    def __init__(self, app: ASGIApp) -> None:
        self._app = app

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        has_started = False

        async def send_with_headers(message: Message) -> None:
            nonlocal has_started
            if message["type"] == "http.response.start":
                has_started = True
                message["headers"] = [*message.get("headers", ()), *_RESPONSE_HEADERS]
            await send(message)

        try:
            await self._app(scope, receive, send_with_headers)
        except ClientDisconnect:
            return
        except Exception as error:
            frames = "".join(traceback.format_tb(error.__traceback__))
            LOGGER.error("%s, whose message is withheld:\n%s", type(error).__name__, frames)
            if not has_started:
                content = {"detail": "The service failed. Its log has the traceback."}
                await create_json_response(content, 500)(scope, receive, send_with_headers)
