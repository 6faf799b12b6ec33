"""Requests for each second of the gateway's CPU, beside an earlier build's. The backend is an instant mock.

`POINTSMAN_BEFORE` names that build. Commit cf201ec calls TLS backends through reqwest, and plain ones as now.
"""

import os
import statistics
import subprocess
from contextlib import ExitStack

import load
from harness import SCRATCH, Json, print_header, print_row, running, wait_until, write_config

ROUNDS, SECONDS = 11, 1


def main() -> None:
    cert, key = SCRATCH / "cert.pem", SCRATCH / "key.pem"
    names = ["-subj", "/CN=mock", "-addext", "subjectAltName=IP:127.0.0.1", "-addext", "basicConstraints=CA:FALSE"]
    subprocess.run(
        ["openssl", "req", "-x509", "-nodes", "-newkey", "rsa:2048", "-keyout", key, "-out", cert, *names],
        check=True,
        capture_output=True,
    )
    builds, tls_port = {"now": os.environ["POINTSMAN"], "before": os.environ["POINTSMAN_BEFORE"]}, load.free_port()
    with ExitStack() as stack:
        # It offers no HTTP/2, so that the two clients are compared on one protocol.
        tls = f"listen 127.0.0.1:{tls_port} ssl; ssl_certificate {cert}; ssl_certificate_key {key};"
        plain = stack.enter_context(load.mock_backend(tls))
        urls = {"plain": f"{plain}/large", "tls": f"https://127.0.0.1:{tls_port}/large", "stream": f"{plain}/stream"}
        routes = [{"name": name, "backend": name} for name in urls]
        backends = {name: {"url": url, "model": "mock"} for name, url in urls.items()}
        config = write_config({"backends": backends, "routing": {"default": "plain"}, "routes": routes})
        gateways = {}
        for name, binary in builds.items():
            port = load.free_port()
            serve = [
                binary,
                "serve",
                "-c",
                str(config),
                "--store",
                str(SCRATCH / name),
                "--listen",
                f"127.0.0.1:{port}",
            ]
            process = stack.enter_context(running([*load.on_core(0), "env", f"SSL_CERT_FILE={cert}", *serve], name))
            wait_until(lambda port=port: load.is_open(port))  # type: ignore[misc]
            gateways[name] = (process.pid, f"http://127.0.0.1:{port}/v1/chat/completions")

        def rate(name: str, body: Json) -> float:
            pid, url = gateways[name]
            before = load.cpu_seconds(pid)
            return load.wrk(url, body, 32, SECONDS).rate * SECONDS / (load.cpu_seconds(pid) - before)

        print_header("Path", "Now", "Before", "Ratio")
        for route in urls:
            body = load.chat("word " * 190, f"route/{route}", stream=route == "stream")
            rounds = [[rate(name, body) for name in builds] for _ in range(ROUNDS)]
            now, before = (statistics.median(each) for each in zip(*rounds, strict=True))
            print_row(route, f"{now:,.0f}", f"{before:,.0f}", f"{now / before:.2f}")


if __name__ == "__main__":
    main()
