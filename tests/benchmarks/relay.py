"""A loopback relay that counts the bytes that a server sends to its clients."""

import socket
import threading
from contextlib import suppress
from urllib.parse import urlsplit


class Relay:
    def __init__(self, url):
        parts = urlsplit(url)
        self.sent = 0
        self._server = parts.hostname, parts.port
        self._listener = socket.create_server(("127.0.0.1", 0))
        self.url = url.replace(
            f"{parts.hostname}:{parts.port}", f"127.0.0.1:{self._listener.getsockname()[1]}"
        )
        threading.Thread(target=self._accept, daemon=True).start()

    def _accept(self):
        while True:
            client, server = self._listener.accept()[0], socket.create_connection(self._server)
            for source, sink in ((client, server), (server, client)):
                sink.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
                threading.Thread(
                    target=self._pass_on, args=(source, sink, source is server), daemon=True
                ).start()

    def _pass_on(self, source, sink, counts):
        with suppress(OSError):
            while data := source.recv(1 << 20):
                self.sent += counts * len(data)
                sink.sendall(data)
            sink.shutdown(socket.SHUT_WR)

    def taken(self):
        """The megabytes since the last call."""
        sent, self.sent = self.sent, 0
        return sent / 1e6
