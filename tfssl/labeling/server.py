"""The HTTP server of the labelling page."""

import contextlib
import secrets
import socket
import threading
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import flask
from werkzeug import serving
from werkzeug.exceptions import HTTPException

from tfssl.errors import UserError
from tfssl.labeling.label_store import Edit
from tfssl.labeling.session import LabelingSession
from tfssl.settings import Settings, translate_validation_errors

HOST = "127.0.0.1"
_STATIC_DIRECTORY = Path(__file__).with_name("static")
_MAX_REQUEST_BYTES = 32 * 2**20
_MAX_EXAMPLES_PER_REQUEST = 100
_SHUTDOWN_POLL_SECONDS = 0.05
_RESPONSE_HEADERS = {
    "Content-Security-Policy": "default-src 'self'; img-src 'self' data:; base-uri 'none'; frame-ancestors 'none'",
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "same-origin",
    "Cache-Control": "no-store",
}


class ClassRequest(Settings):
    """A request to add the class `name`, or to give this name to the class `old_name`."""

    name: str
    old_name: str | None = None


class _QuietRequestHandler(serving.WSGIRequestHandler):
    """Keeps the requests, whose paths contain the token, out of the log."""

    def log_request(self, code: int | str = "-", size: int | str = "-") -> None:
        pass


def open_socket(port: int) -> socket.socket:
    """Returns a socket that listens on the loopback interface. Port 0 selects a free port.

    Raises:
        UserError: If the port is invalid or in use.
    """
    if not 0 <= port <= 65535:
        raise UserError(f"`port` must be from 0 to 65535, but is {port}.")
    try:
        return socket.create_server((HOST, port))
    except OSError as error:
        raise UserError(f"Cannot listen on port {port}: {error.strerror}. Omit `port` to use a free one.") from None


@contextlib.contextmanager
def serve_in_background(session: LabelingSession, listener: socket.socket) -> Iterator[str]:
    """Serves `session` on `listener` until the block ends. Yields the URL of the page, which has a new token."""
    token = secrets.token_urlsafe(24)
    port = listener.getsockname()[1]
    app = create_app(session, token)
    with serving.make_server(
        HOST, port, app, threaded=True, request_handler=_QuietRequestHandler, fd=listener.fileno()
    ) as server:
        threading.Thread(target=server.serve_forever, args=[_SHUTDOWN_POLL_SECONDS], daemon=True).start()
        try:
            yield f"http://{HOST}:{port}/{token}/"
        finally:
            server.shutdown()


def create_app(session: LabelingSession, token: str) -> flask.Flask:
    """Returns the application, all of whose paths start with `/token/`."""
    app = flask.Flask(__name__, static_folder=_STATIC_DIRECTORY, static_url_path=f"/{token}/static")
    app.config.update(TRUSTED_HOSTS=[HOST, "localhost"], MAX_CONTENT_LENGTH=_MAX_REQUEST_BYTES)
    app.register_blueprint(_create_routes(session), url_prefix=f"/{token}")

    @app.before_request
    def authorize_request() -> None:
        request = flask.request
        if request.origin not in (None, f"http://{request.host}"):
            flask.abort(403, "Requests from other origins are not accepted.")
        if not secrets.compare_digest(request.path.split("/")[1].encode(), token.encode()):
            flask.abort(403, "The URL has no valid token. Open the URL that the command printed.")

    @app.after_request
    def add_headers(response: flask.Response) -> flask.Response:
        response.headers.update(_RESPONSE_HEADERS)
        return response

    app.register_error_handler(UserError, lambda error: ({"error": str(error)}, 409))
    app.register_error_handler(HTTPException, lambda error: ({"error": error.description}, error.code))
    return app


def _create_routes(session: LabelingSession) -> flask.Blueprint:
    routes = flask.Blueprint("labeling", __name__)

    @routes.get("/")
    def get_page() -> flask.Response:
        return flask.send_from_directory(_STATIC_DIRECTORY, "index.html")

    @routes.get("/status")
    def get_status() -> dict[str, Any]:
        return {"status": session.get_status()}

    @routes.get("/<any(examples, issues):kind>")
    def list_examples(kind: str) -> dict[str, Any]:
        count = min(max(flask.request.args.get("count", 1, type=int), 1), _MAX_EXAMPLES_PER_REQUEST)
        examples = session.list_next_examples(count) if kind == "examples" else session.list_issues(count)
        return {"examples": examples, **get_status()}

    @routes.get("/images/<int:index>")
    def get_image(index: int) -> flask.Response:
        if session.examples.are_texts or index >= len(session.examples.ids):
            flask.abort(404, f"There is no image with the index {index}.")
        return flask.Response(session.examples.encode_image(index), mimetype="image/png")

    @routes.post("/edits")
    def apply_edit() -> dict[str, Any]:
        return {"undo": session.apply_edit(_parse_request(Edit)).model_dump(), **get_status()}

    @routes.post("/classes")
    def change_class() -> dict[str, Any]:
        body = _parse_request(ClassRequest)
        undo = session.add_class(body.name) if body.old_name is None else session.rename_class(body.old_name, body.name)
        return {"undo": undo.model_dump(), **get_status()}

    return routes


def _parse_request[T: Settings](model: type[T]) -> T:
    with translate_validation_errors():
        return model.model_validate(flask.request.get_json())
