"""A real S3-compatible server on loopback, with a bucket named `bucket`."""

import contextlib
import os
import socket
import subprocess
import time
import urllib.parse

CREDENTIALS = {"AWS_ACCESS_KEY_ID": "tester", "AWS_SECRET_ACCESS_KEY": "made-up"}
OPTIONS = [
    "-s3",
    "-s3.port.iceberg=0",
    "-master.telemetry=false",
    "-volume.max=100",
    "-ip=127.0.0.1",
    "-ip.bind=127.0.0.1",
    "-master.volumeSizeLimitMB=64",
    "-volume.minFreeSpace=1MiB",
]
CURL = ["curl", "-sf", "-m", "10", "--noproxy", "*", "--aws-sigv4", "aws:amz:us-east-1:s3", "--user", "tester:made-up"]
CURL += ["-H", "x-amz-content-sha256: UNSIGNED-PAYLOAD"]


def free_ports(names):
    with contextlib.ExitStack() as stack:
        return {name: stack.enter_context(socket.create_server(("127.0.0.1", 0))).getsockname()[1] for name in names}


@contextlib.contextmanager
def server(folder):
    """The process, with the `environment` that reaches it, and the functions `put` and `has_any`."""
    folder.mkdir()
    parts = ["master", "volume", "filer", "s3"]
    ports = free_ports(f"{part}.{kind}" for part in parts for kind in ["port", "port.grpc"])
    command = ["weed", "server", f"-dir={folder}", *OPTIONS, *(f"-{name}={port}" for name, port in ports.items())]
    environment = CREDENTIALS | {"PATH": os.environ["PATH"], "HOME": str(folder)}
    output = folder.with_suffix(".log")
    with output.open("w") as out:
        process = subprocess.Popen(command, stdout=out, stderr=out, cwd=folder, env=environment)
    url = f"http://127.0.0.1:{ports['s3.port']}"

    def put(path, *body):
        assert process.poll() is None, output.read_text()
        return subprocess.run([*CURL, "-X", "PUT", *body, url + path]).returncode == 0

    def has_any(prefix):
        listing = f"{url}/bucket?list-type=2&prefix={urllib.parse.quote_plus(prefix)}"
        return b"<Key>" in subprocess.check_output([*CURL, listing])

    def wait_until(holds):
        deadline = time.monotonic() + 120
        while not holds():
            assert time.monotonic() < deadline, output.read_text()
            time.sleep(0.05)

    try:
        wait_until(lambda: put("/bucket"))
        wait_until(lambda: put("/bucket/probe", "--json", "{}"))
        # After its first volume a new server can stall writes for 15 s. It then makes the others.
        wait_until(lambda: len(list(folder.glob("bucket_*.dat"))) > 1)
        process.environment = CREDENTIALS | {"AWS_ENDPOINT": url, "AWS_ALLOW_HTTP": "true", "AWS_REGION": "us-east-1"}
        process.put, process.has_any = put, has_any
        yield process
    finally:
        process.kill()
        process.wait()
