"""The packages of `make dist`, each used outside the checkout with no Rust toolchain, before a real Ollama."""

import os
import re
import subprocess
import sys
import tarfile
from pathlib import Path

import openai
import pytest
from conftest import eventually, free_port, user

DIST = Path(os.environ["DIST"])


def only(pattern):
    [found] = DIST.glob(pattern)
    return found


def run(*command, **options):
    done = subprocess.run(list(map(str, command)), capture_output=True, text=True, **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def from_wheel(folder):
    run(sys.executable, "-m", "venv", folder)
    run(folder / "bin/pip", "install", "--no-index", only("*.whl"), env={"HOME": str(folder), "PATH": "/usr/bin:/bin"})
    return folder / "bin"


def from_archive(folder):
    with tarfile.open(only("*.tar.gz")) as archive:
        archive.extractall(folder, filter="data")
    [unpacked] = folder.iterdir()
    assert (unpacked / "completions/pointsman.zsh").read_text().startswith("#compdef pointsman")
    return unpacked


def from_debian_package(folder):
    run("dpkg-deb", "--extract", only("*.deb"), folder)
    assert "ExecStart=/usr/bin/pointsman serve" in (folder / "lib/systemd/system/pointsman.service").read_text()
    run(folder / "usr/bin/pointsman", "check", "-c", folder / "etc/pointsman/routes.yaml", env={})
    return folder / "usr/bin"


@pytest.mark.parametrize("install", [from_wheel, from_archive, from_debian_package])
def test_a_package_gives_a_routed_answer(install, tmp_path, spawn):
    home, port = tmp_path / "home", free_port()
    home.mkdir()
    # The home is new, so the encoder is downloaded too.
    network = {name: value for name, value in os.environ.items() if re.search("^SSL_|^HF_END|_proxy$", name, re.I)}
    new_user = network | {
        "HOME": str(home),
        "PATH": str(install(tmp_path / "installed")),
        "OLLAMA_HOST": os.environ["OLLAMA_URL"],
    }
    assert os.environ["OLLAMA_MODEL"] in run("pointsman", "init", cwd=home, env=new_user)
    gateway = spawn("pointsman", "serve", "--listen", f"127.0.0.1:{port}", cwd=home, env=new_user)
    eventually(lambda: "Try:" in gateway.output.read_text() or gateway.poll() is not None, "it starts", 600)
    assert "downloading the encoder" in gateway.output.read_text() and gateway.poll() is None
    create = openai.OpenAI(
        base_url=f"http://127.0.0.1:{port}/v1", api_key="-"
    ).chat.completions.with_raw_response.create
    reply = create(model="auto", messages=user("Write a Python function that adds two numbers"), max_tokens=8)
    assert reply.headers["x-pointsman-route"] == "code" and reply.parse().usage.completion_tokens > 0


def test_the_checksums_cover_every_package():
    assert run("shasum", "-a", "256", "-c", only("*.sha256"), cwd=DIST).count(": OK") == 3


def test_the_binary_is_stripped_and_needs_only_an_old_glibc(tmp_path):
    described = run("readelf", "--wide", "--sections", "--version-info", from_archive(tmp_path) / "pointsman")
    needed = set(re.findall(r"Name: GLIBC_(\S+)", described))
    assert needed and all(re.fullmatch(r"2\.(\d|1\d|2[0-8])(\.\d+)?", version) for version in needed), needed
    assert ".symtab" not in described
