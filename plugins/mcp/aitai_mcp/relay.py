"""Joins stdin and stdout to a Unix socket. To a program, this is an MCP server over stdio."""

import os
import socket
import sys
import threading


def main(address: str) -> None:
    link = socket.socket(socket.AF_UNIX)
    link.connect(address)

    def send() -> None:
        while data := os.read(0, 2**16):
            link.sendall(data)
        link.shutdown(socket.SHUT_WR)

    threading.Thread(target=send, daemon=True).start()
    while data := link.recv(2**16):
        sys.stdout.buffer.write(data)
        sys.stdout.buffer.flush()


if __name__ == "__main__":
    main(sys.argv[1])
