"""Runs a third-party program with an empty environment, a throwaway home, and a network that holds only the gateway.

As a script, this is the part inside the new network namespace: it carries the gateway's port out through a socket file.
"""

import contextlib
import fcntl
import os
import socket
import struct
import subprocess
import sys
import tempfile
import threading

SIOCSIFFLAGS, IFF_UP = 0x8914, 1


def carry(listener, family, target):
    def copy(source, sink):
        with contextlib.suppress(OSError):
            while data := source.recv(1 << 16):
                sink.sendall(data)
            sink.shutdown(socket.SHUT_WR)

    def accept():
        with contextlib.suppress(OSError):
            while near := listener.accept()[0]:
                far = socket.socket(family)
                far.connect(tuple(target) if isinstance(target, list) else target)
                for pair in ((near, far), (far, near)):
                    threading.Thread(target=copy, args=pair, daemon=True).start()

    threading.Thread(target=accept, daemon=True).start()


def run_confined(gateway, command, home, folder, **environment):
    port = gateway.origin.rsplit(":", 1)[1]
    with tempfile.TemporaryDirectory() as short, socket.create_server(f"{short}/s", family=socket.AF_UNIX) as listener:
        carry(listener, socket.AF_INET, ("127.0.0.1", int(port)))
        done = subprocess.run(
            [
                # It ends the program's children too.
                *["timeout", "--kill-after=5", "120"],
                "unshare",
                "--net",
                *["--map-root-user"] * bool(os.geteuid()),
                sys.executable,
                __file__,
                port,
                f"{short}/s",
                *map(str, command),
            ],
            env={"HOME": str(home), "PATH": os.environ["PATH"], "LANG": "C.UTF-8", "DO_NOT_TRACK": "1", **environment},
            cwd=folder,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
        )
    assert done.returncode == 0, done.stdout[-3000:] + done.stderr[-3000:]
    return done.stdout


if __name__ == "__main__":
    fcntl.ioctl(socket.socket(), SIOCSIFFLAGS, struct.pack("16sH22x", b"lo", IFF_UP))
    carry(socket.create_server(("127.0.0.1", int(sys.argv[1]))), socket.AF_UNIX, sys.argv[2])
    sys.exit(subprocess.run(sys.argv[3:]).returncode)
