"""Ends TLS in front of a Postgres on loopback, and fills its records to 16 kB, as Aurora does.

Postgres itself never puts more than 8 kB in one. Prints the port that it listens on.

Usage: tls_proxy.py SERVER_PORT CERTIFICATE KEY
"""

import select
import socket
import ssl
import sys
import threading
from contextlib import suppress

SSL_REQUEST_BYTES = 8
READY_FOR_QUERY = b"Z\0\0\0\5"


def read_whole_answer(server: socket.socket) -> bytes:
    answer = b""
    while piece := server.recv(1 << 20):
        answer += piece
        if answer[-6:-1] == READY_FOR_QUERY or not select.select([server], [], [], 1)[0]:
            break
    return answer


def serve(plain: socket.socket, server_port: int, context: ssl.SSLContext) -> None:
    with suppress(OSError), plain, socket.create_connection(("127.0.0.1", server_port)) as server:
        for end in (plain, server):
            end.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        plain.recv(SSL_REQUEST_BYTES, socket.MSG_WAITALL)
        plain.sendall(b"S")
        with context.wrap_socket(plain, server_side=True) as client:
            while True:
                if client in select.select([client, server], [], [])[0]:
                    data, receiver = client.recv(1 << 20), server
                else:
                    data, receiver = read_whole_answer(server), client
                if not data:
                    return
                receiver.sendall(data)


def main() -> None:
    server_port, certificate, key = sys.argv[1:]
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(certificate, key)
    with socket.create_server(("127.0.0.1", 0)) as listener:
        print(listener.getsockname()[1], flush=True)
        while True:
            arguments = (listener.accept()[0], int(server_port), context)
            threading.Thread(target=serve, args=arguments, daemon=True).start()


if __name__ == "__main__":
    main()
