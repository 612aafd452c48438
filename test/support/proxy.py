"""A relay between two Unix sockets that counts what passes."""

import socket
import socketserver
import threading
from contextlib import contextmanager, suppress

PORT = 5433


@contextmanager
def counting(server):
    """Offer the server on PORT as well, and yield the sizes of all that is relayed, both ways."""
    sizes = []

    def pump(source, sink):
        with suppress(OSError):
            while data := source.recv(1 << 16):
                sizes.append(len(data))
                sink.sendall(data)
            sink.shutdown(socket.SHUT_WR)

    class Relay(socketserver.BaseRequestHandler):
        def handle(self):
            with socket.socket(socket.AF_UNIX) as upstream:
                upstream.connect(str(server.folder / ".s.PGSQL.5432"))
                threading.Thread(target=pump, args=(self.request, upstream), daemon=True).start()
                pump(upstream, self.request)

    path = server.folder / f".s.PGSQL.{PORT}"
    with socketserver.ThreadingUnixStreamServer(str(path), Relay) as relay:
        relay.daemon_threads = True
        path.chmod(0o777)  # The server's folder is private.
        threading.Thread(target=relay.serve_forever, daemon=True).start()
        try:
            yield sizes
        finally:
            relay.shutdown()
            path.unlink()
