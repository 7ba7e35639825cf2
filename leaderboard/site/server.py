"""Serve a site to this machine alone."""

import webbrowser
from contextlib import suppress
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from threading import Thread

from harness.core import console
from harness.core.errors import ConfigError

LOOPBACK = "127.0.0.1"


class _Quiet(SimpleHTTPRequestHandler):
    def log_message(self, format: str, *arguments: object) -> None:
        pass


def serve_site(site: Path, port: int) -> None:
    try:
        server = ThreadingHTTPServer((LOOPBACK, port), partial(_Quiet, directory=str(site)))
    except OSError as error:
        raise ConfigError(f"Cannot serve on port {port}: {error.strerror}. Choose another --port.") from error
    with server, suppress(KeyboardInterrupt):
        url = f"http://{LOOPBACK}:{server.server_port}/"
        console.say(f"Serving {url} until Ctrl-C.")
        Thread(target=webbrowser.open, args=(url,), daemon=True).start()  # a text browser would wait for the page
        server.serve_forever()
