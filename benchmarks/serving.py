"""Runs llama-server on this machine for as long as a block does."""

import json
import socket
import subprocess
import tempfile
import time
import urllib.request
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import Any

Post = Callable[..., Any]


@contextmanager
def llama_server(program: object, model: object, *flags: str) -> Iterator[Post]:
    """Yields a function that posts its keywords to a path, as JSON."""
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        port = probe.getsockname()[1]
    opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))

    def post(path: str, **content: Any) -> Any:
        data = json.dumps(content).encode() if content else None
        url, headers = f"http://127.0.0.1:{port}/{path}", {"Content-Type": "application/json"}
        with opener.open(urllib.request.Request(url, data, headers), timeout=300) as response:
            return json.load(response)

    command = [program, "-m", model, "--host", "127.0.0.1", "--port", port, "--jinja", *flags]
    with (
        tempfile.TemporaryFile("w+", errors="replace") as log,
        subprocess.Popen(list(map(str, command)), stderr=log) as server,
    ):
        try:
            for _ in range(600):
                if server.poll() is not None:
                    log.seek(0)
                    raise RuntimeError(log.read()[-2000:])
                with suppress(OSError):
                    post("health")
                    break
                time.sleep(0.1)
            yield post
        finally:
            server.kill()
