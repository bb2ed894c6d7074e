"""A load generator light enough to share two cores with the server: raw sockets, and no HTTP library."""

import random
import select
import socket
import time
from collections import deque

CONNECTIONS = 32


def post(path, body):
    head = (
        b"POST %s HTTP/1.1\r\nHost: 127.0.0.1\r\nContent-Type: application/json\r\nContent-Length: %d\r\n\r\n"
    )
    return head % (path, len(body)) + body


class Load:
    """Runs visits. A visit is a generator that yields each call's bytes, and is sent the answer's body."""

    def __init__(self, port):
        self._sockets = [socket.create_connection(("127.0.0.1", port)) for _ in range(CONNECTIONS)]
        for each in self._sockets:
            each.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)

    def run(self, visits, seconds, rate=None):
        """How long each visit took. Without a rate, every connection starts one as soon as it is free.

        With one, visits fall due at random moments, and their time counts from then, waiting included.
        """
        idle, busy, durations = deque(self._sockets), {}, []
        due = now = time.perf_counter()
        end = now + seconds
        while busy or due < end:
            while idle and due <= now and due < end:
                connection, visit = idle.popleft(), next(visits)
                connection.sendall(next(visit))
                busy[connection] = [visit, due, b""]
                due = due + random.expovariate(rate) if rate else now
            wait = max(due - time.perf_counter(), 0) if idle and due < end else 60
            for connection in select.select(busy, (), (), wait)[0] if busy or due < end else ():
                state = busy[connection]
                if (body := _answer(connection, state)) is None:
                    continue
                try:
                    connection.sendall(state[0].send(body))
                except StopIteration:
                    durations.append(time.perf_counter() - busy.pop(connection)[1])
                    idle.append(connection)
            now = time.perf_counter()
            due = due if rate else now
        return durations

    def close(self):
        for each in self._sockets:
            each.close()


def _answer(connection, state):
    """The body, once it is whole."""
    if not (received := connection.recv(65_536)):
        raise ConnectionError("the server closed the connection")
    state[2] += received
    head, _, body = state[2].partition(b"\r\n\r\n")
    if not body or len(body) < int(head.partition(b"content-length: ")[2].partition(b"\r")[0]):
        return None
    if not head.startswith(b"HTTP/1.1 200"):
        raise RuntimeError(state[2].decode())
    state[2] = b""
    return body
