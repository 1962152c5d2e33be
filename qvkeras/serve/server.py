"""TF Serving's REST API over a catalog of models, on Starlette and uvicorn."""

import asyncio
import logging
import socket
from collections.abc import AsyncIterator, Mapping
from contextlib import asynccontextmanager
from typing import Any, NamedTuple

import orjson
import uvicorn
from starlette.applications import Starlette
from starlette.concurrency import run_in_threadpool
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect, Request
from starlette.responses import Response
from starlette.routing import Route

from qvkeras.errors import InputError
from qvkeras.exports.policy import Policy
from qvkeras.exports.versions import version_number
from qvkeras.serve import protocol
from qvkeras.serve.catalog import Catalog, Model

POLL_SECONDS = 1.0
BODY_SECONDS = 30.0
DRAIN_SECONDS = 10
INLINE_BYTES = 16 * 1024  # a smaller request is answered sooner than a thread could take it

log = logging.getLogger(__name__)


class Limits(NamedTuple):
    body_bytes: int
    batch: int


def make_app(catalog: Catalog, limits: Limits) -> Starlette:
    """While it runs, the app looks for new versions every `POLL_SECONDS`."""
    api = _Api(catalog, limits)
    routes = [
        Route(base + suffix, endpoint, methods=[method])
        for suffix, endpoint, method in [
            (":predict", api.predict, "POST"),
            ("/metadata", api.metadata, "GET"),
            ("", api.status, "GET"),
        ]
        for base in ("/v1/models/{name}", "/v1/models/{name}/versions/{version}")
    ]

    @asynccontextmanager
    async def watching(_: Starlette) -> AsyncIterator[None]:
        watcher = asyncio.create_task(_watch(catalog))
        yield
        watcher.cancel()

    app = Starlette(
        routes=[*routes, Route("/health", api.health)],
        exception_handlers=dict.fromkeys([HTTPException, InputError, Exception], _error),
        lifespan=watching,
    )
    app.router.redirect_slashes = False
    return app


def listen(host: str, port: int) -> socket.socket:
    if not host.strip():  # to the system, no name means every interface
        raise InputError("The host is empty. Give 127.0.0.1, or 0.0.0.0 for every interface.")
    try:
        family = socket.AF_INET6 if ":" in host else socket.AF_INET
        listener = socket.create_server((host, port), family=family)
    except (OSError, UnicodeError, TypeError) as error:
        raise InputError(
            f"Cannot listen on {host} port {port}: {error}. Choose another --host or --port."
        ) from error
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)  # connections inherit it
    return listener


def make_server(app: Starlette) -> uvicorn.Server:
    """After SIGINT or SIGTERM it finishes the requests in hand, then raises that signal again."""
    config = uvicorn.Config(
        app,
        log_config=None,
        access_log=False,
        proxy_headers=False,
        server_header=False,
        ws="none",
        timeout_graceful_shutdown=DRAIN_SECONDS,
    )
    return uvicorn.Server(config)


class _Api:
    def __init__(self, catalog: Catalog, limits: Limits) -> None:
        self._catalog, self._limits = catalog, limits

    async def predict(self, request: Request) -> Response:
        body = await self._body(request)
        _, policy = self._version(request)
        if len(body) <= INLINE_BYTES and not policy.card.is_large:
            return _reply(protocol.predict(policy, body, self._limits.batch))
        return _reply(await run_in_threadpool(protocol.predict, policy, body, self._limits.batch))

    async def metadata(self, request: Request) -> Response:
        return _reply(protocol.metadata(request.path_params["name"], *self._version(request)))

    async def status(self, request: Request) -> Response:
        model = self._model(request)
        numbers = [*model.policies, *(n for n in model.broken if n not in model.policies)]
        if "version" in request.path_params:
            asked = version_number(request.path_params["version"])
            numbers = [asked if asked in numbers else self._version(request)[0]]
        found = [protocol.version_status(n, available=n in model.policies) for n in numbers]
        return _reply({"model_version_status": found})

    async def health(self, _: Request) -> Response:
        models = {name: list(model.policies) for name, model in self._catalog.models.items()}
        return _reply({"status": "ok", "models": models})

    def _model(self, request: Request) -> Model:
        name, models = request.path_params["name"], self._catalog.models
        if ":" in name:  # a GET of NAME:predict matches the route for status
            raise HTTPException(405, headers={"Allow": "POST"})
        if name not in models:
            raise _Refusal(404, f"There is no model {name[:100]!r}. There are: {sorted(models)}.")
        return models[name]

    def _version(self, request: Request) -> tuple[int, Policy]:
        model, asked = self._model(request), request.path_params.get("version")
        policies = model.policies
        number = model.default if asked is None else version_number(asked)
        if number is None:
            raise InputError(f"A version is a whole number, not {str(asked)[:60]!r}.")
        if number not in policies:
            raise _Refusal(404, f"Version {number} is not loaded. These are: {list(policies)}.")
        return number, policies[number]

    async def _body(self, request: Request) -> bytes:
        self._check_size(int(request.headers.get("content-length", 0)))
        chunks, size = [], 0
        try:
            async with asyncio.timeout(BODY_SECONDS):
                async for chunk in request.stream():
                    self._check_size(size := size + len(chunk))
                    chunks.append(chunk)
        except (TimeoutError, ClientDisconnect):
            raise _Refusal(408, f"The body did not arrive within {BODY_SECONDS:g} s.") from None
        return b"".join(chunks)

    def _check_size(self, size: int) -> None:
        if size > self._limits.body_bytes:
            raise _Refusal(
                413,
                f"The body is over the limit of {self._limits.body_bytes:,} bytes. "
                "Split the batch, or raise the server's --max-body-mb.",
            )


class _Refusal(HTTPException):
    """Ours, as opposed to the router's, which name no mend."""


async def _watch(catalog: Catalog) -> None:
    while True:
        await asyncio.sleep(POLL_SECONDS)
        try:
            await asyncio.to_thread(catalog.refresh)
        except OSError as error:
            log.warning("Cannot look for new versions: %s", error)


async def _error(request: Request, error: Exception) -> Response:
    if isinstance(error, InputError):
        return _reply({"error": str(error)}, 400)
    if isinstance(error, _Refusal):
        return _reply({"error": error.detail}, error.status_code)
    if isinstance(error, HTTPException):
        calls = "GET /v1/models/NAME, GET /v1/models/NAME/metadata, POST /v1/models/NAME:predict"
        message = f"{error.detail}. The calls are {calls} and GET /health."
        return _reply({"error": message}, error.status_code, error.headers)
    return _reply({"error": "The server failed. Its log has the cause."}, 500)


def _reply(data: Any, status: int = 200, headers: Mapping[str, str] | None = None) -> Response:
    # The default is for ONNX Runtime's 64-bit integers, whose NumPy type orjson does not know.
    content = orjson.dumps(data, default=lambda x: x.tolist(), option=orjson.OPT_SERIALIZE_NUMPY)
    return Response(content, status, headers, media_type="application/json")
