"""The least that a broker in Python could do: receive and write, or call sendfile.

It checks nothing, has no event loop, and serves one connection at a time. Given its followers'
ports, it sends each write on to them, and waits for their replies before it replies.
"""

import os
import socket
import sys
from tempfile import TemporaryFile

_FETCH_KEY = b"\x00\x01"
_FETCH_BYTES = 1024 * 1024
_EMPTY_REPLY = (4).to_bytes(4) + bytes(4)


def serve(connection: socket.socket, log: int, followers: list[socket.socket]) -> None:
    connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    reader, position = connection.makefile("rb", 256 * 1024), 0
    while size := int.from_bytes(reader.read(4)):
        request = reader.read(size)
        if request[:2] == _FETCH_KEY:
            position %= os.fstat(log).st_size - _FETCH_BYTES
            end = position + _FETCH_BYTES
            connection.send(_FETCH_BYTES.to_bytes(4), socket.MSG_MORE)
            while position < end:
                position += os.sendfile(connection.fileno(), log, position, end - position)
        else:
            os.write(log, request)
            for follower in followers:
                follower.sendall(size.to_bytes(4) + request)
            for follower in followers:
                follower.recv(len(_EMPTY_REPLY), socket.MSG_WAITALL)
            connection.send(_EMPTY_REPLY)


if __name__ == "__main__":
    with socket.create_server(("127.0.0.1", 0)) as listener:
        connected = [socket.create_connection(("127.0.0.1", int(port))) for port in sys.argv[2:]]
        print(listener.getsockname()[1], flush=True)
        while True:
            with listener.accept()[0] as accepted, TemporaryFile(dir=sys.argv[1]) as file:
                serve(accepted, file.fileno(), connected)
