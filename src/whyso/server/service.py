"""Runs the application with uvicorn, on a thread so that it also works in a notebook."""

from __future__ import annotations

import logging
import socket
import threading
import time
import warnings
from contextlib import suppress
from typing import Any, Self

from whyso.decisions.policy import ReasonPolicy
from whyso.models.context import Context
from whyso.server.settings import ServerSettings

SHUTDOWN_TIMEOUT_SECONDS = 10
_POLL_SECONDS = 0.02


class Service:
    """A running HTTP service. As a context manager, it stops on exit.

    Attributes:
        url: Its address, such as "http://127.0.0.1:8000".
    """

    def __init__(
        self,
        context: Context,
        policy: ReasonPolicy | None,
        bundle_hash: str | None,
        settings: ServerSettings,
    ) -> None:
        try:
            import uvicorn

            from whyso.server.app import create_app
        except ModuleNotFoundError as error:
            raise ImportError(f'Serving needs {error.name}: pip install "whyso[serve]".') from error

        config = uvicorn.Config(
            create_app(context, policy, bundle_hash, settings),
            access_log=False,  # a client may put values in a URL
            log_config=None,
            lifespan="off",
            ws="none",
            proxy_headers=False,
            server_header=False,
            timeout_graceful_shutdown=SHUTDOWN_TIMEOUT_SECONDS,
        )
        self._server = uvicorn.Server(config)
        family = socket.AF_INET6 if ":" in settings.host else socket.AF_INET
        listener = socket.create_server((settings.host, settings.port), family=family)
        # Connections inherit this. Without it, a response's body waits for a delayed ACK.
        listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self.url = f"http://{settings.url_host}:{listener.getsockname()[1]}"
        self._thread = threading.Thread(target=self._server.run, args=([listener],), daemon=True)
        self._thread.start()
        while not self._server.started:
            if not self._thread.is_alive():
                listener.close()
                raise OSError(f"The service at {self.url} failed to start.")
            time.sleep(_POLL_SECONDS)

    def wait_until_interrupted(self) -> None:
        """Block until Ctrl-C or `stop`, and then finish the open requests."""
        with warnings.catch_warnings(), self, suppress(KeyboardInterrupt):
            warnings.showwarning = _log_warning  # type: ignore[assignment]
            while self._thread.is_alive():
                time.sleep(10 * _POLL_SECONDS)

    def stop(self) -> None:
        """Finish the open requests, and release the port."""
        self._server.should_exit = True
        self._thread.join()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.stop()

    def __repr__(self) -> str:
        return f"Service at {self.url}" + ("" if self._thread.is_alive() else " (stopped)")


def _log_warning(_: Any, category: type[Warning], filename: str, lineno: int, *__: Any) -> None:
    """Log a warning without its message, in which a model's own code may quote a value."""
    logging.getLogger("whyso.server").warning("%s at %s:%d", category.__name__, filename, lineno)
