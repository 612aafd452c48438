"""Counts the bytes that pass between a server and its clients."""

import select
import socket
import socketserver
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from bench.common import Server

RELAY_PORT = 5433


@contextmanager
def relay(server: Server, traffic: list[int]) -> Iterator[None]:
    """Offer the server on a second socket, and note the size of all that passes either way."""

    class Forward(socketserver.BaseRequestHandler):
        def handle(self) -> None:
            with socket.socket(socket.AF_UNIX) as upstream, suppress(ConnectionError):
                upstream.connect(str(server.folder / ".s.PGSQL.5432"))
                other = {upstream: self.request, self.request: upstream}
                while True:
                    for ready in select.select(list(other), [], [])[0]:
                        if not (data := ready.recv(1 << 20)):
                            return
                        traffic.append(len(data))
                        other[ready].sendall(data)

    # The server's folder is private, so only its own user gains access through this socket.
    path = server.folder / f".s.PGSQL.{RELAY_PORT}"
    with socketserver.ThreadingUnixStreamServer(str(path), Forward) as listener:
        path.chmod(0o666)
        listener.daemon_threads = True
        threading.Thread(target=listener.serve_forever, daemon=True).start()
        try:
            yield
        finally:
            listener.shutdown()
