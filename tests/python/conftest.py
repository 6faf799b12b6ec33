"""The real binary, with the official client in front of it and a real Ollama behind it. Run by `make test`."""

import json
import os
import shutil
import socket
import subprocess
import time
import urllib.request
from pathlib import Path

import openai
import pytest
import seaweed
from playwright.sync_api import sync_playwright
from scripted import Model

CHECKOUT = Path(__file__).parents[2]
EXAMPLES = CHECKOUT / "deploy/examples"
POINTSMAN = os.environ["POINTSMAN"]

# No cloud's library may find this machine's own identity, or look for a metadata service.
for name in [name for name in os.environ if name.startswith(("AWS_", "AZURE_", "GOOGLE_"))]:
    del os.environ[name]
os.environ |= {
    "AWS_EC2_METADATA_DISABLED": "true",
    "AWS_CONFIG_FILE": os.devnull,
    "AWS_SHARED_CREDENTIALS_FILE": os.devnull,
    "GOOGLE_APPLICATION_CREDENTIALS": os.devnull,
    "GCE_METADATA_HOST": "127.0.0.1:1",
    "AZURE_TOKEN_CREDENTIALS": "EnvironmentCredential",
}


def eventually(holds, what, patience=120):
    deadline = time.monotonic() + patience
    while not (result := holds()):
        assert time.monotonic() < deadline, f"gave up waiting until {what}"
        time.sleep(0.05)
    return result


class Gateway:
    def __init__(self, folder, config, environment, store=None, port=0, prefix=()):
        folder.mkdir(exist_ok=True)
        if isinstance(config, str):
            (folder / "routes.yaml").write_text(config)
            config = folder / "routes.yaml"
        self.config, self.store = config, store or folder / "store"
        self.log_file, banner = folder / "log", folder / "banner"
        command = [POINTSMAN, "serve", "-c", config, "--store", self.store, "--listen", f"127.0.0.1:{port}"]
        with self.log_file.open("w") as log, banner.open("w") as out:
            self.process = subprocess.Popen([*prefix, *command], stdout=out, stderr=log, env=os.environ | environment)
        self.banner = banner

    def has_started(self):
        eventually(lambda: "Try:" in self.banner.read_text() or self.process.poll() is not None, "it starts", 600)
        return self.process.poll() is None

    def wait_until_ready(self):
        assert self.has_started(), self.log_file.read_text()
        self.url = self.banner.read_text().split()[4]
        self.origin = self.url.removesuffix("/v1")
        self.client = openai.OpenAI(base_url=self.url, api_key="unused", max_retries=0)
        return self

    def fetch(self, path, body=None, headers=None):
        data = None if body is None else json.dumps(body).encode()
        request = urllib.request.Request(self.origin + path, data, headers or {})
        with urllib.request.urlopen(request, timeout=120) as response:
            return response.read().decode()

    def decide(self, text):
        return json.loads(self.fetch("/v1/route", {"messages": user(text)}))

    def say(self, text, **options):
        messages = user(text) if isinstance(text, str) else text
        reply = self.client.chat.completions.create(model=options.pop("model", "auto"), messages=messages, **options)
        if options.get("stream"):
            return "".join(choice.delta.content or "" for chunk in reply for choice in chunk.choices)
        return reply.choices[0].message.content

    def metric(self, name, *labels, key=None):
        lines = self.fetch("/metrics", headers=key and {"authorization": f"Bearer {key}"}).splitlines()
        own = [line for line in lines if line.replace("{", " ").split()[0] == f"pointsman_{name}"]
        return sum(float(line.split()[-1]) for line in own if all(label in line for label in labels))

    def stop(self):
        self.process.terminate()
        self.process.wait(60)


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


def is_open(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


def user(text):
    return [{"role": "user", "content": text}]


@pytest.fixture
def launch(tmp_path):
    started = []

    def start(config, store=None, port=0, **environment):
        started.append(Gateway(tmp_path / f"gateway{len(started)}", config, environment, store, port))
        return started[-1]

    yield start
    for gateway in started:
        gateway.stop()
        # pytest shows this only for a test that fails.
        print(*gateway.log_file.read_text().splitlines()[-20:], sep="\n", end="\n\n")


@pytest.fixture
def serve(launch):
    return lambda *arguments, **environment: launch(*arguments, **environment).wait_until_ready()


@pytest.fixture
def page():
    """In a real Chromium, with a touch screen beside the mouse."""
    quiet = ["--disable-gpu", "--disable-quic", "--disable-background-networking", "--disable-component-update"]
    with sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=shutil.which("chromium"), args=quiet).new_page(has_touch=True)
        faults = []
        page.on("pageerror", lambda error: faults.append(error))
        page.on("console", lambda line: "Policy" in line.text and faults.append(line.text))
        page.on("request", lambda request: request.url.startswith("http://127.0.0.1") or faults.append(request.url))
        yield page
        assert faults == []


@pytest.fixture
def ollama():
    url, model = os.environ["OLLAMA_URL"], os.environ["OLLAMA_MODEL"]
    return {"BACKEND_URL": f"{url}/v1", "BACKEND_MODEL": model, "BACKEND_FLAVOR": "ollama"}


@pytest.fixture
def model():
    started = []

    def start(script):
        started.append(Model(script))
        return started[-1]

    yield start
    for each in started:
        each.server.shutdown()


@pytest.fixture
def provider(monkeypatch):
    """Starts a strict stand-in of one of the kinds in `providers`."""
    started = []

    def start(kind, script, **options):
        started.append(kind(script, **options))
        for name, value in started[-1].environment.items():
            monkeypatch.setenv(name, value)
        return started[-1]

    yield start
    for each in started:
        each.server.shutdown()
        print(*each.refusals, sep="\n")


@pytest.fixture
def spawn(tmp_path):
    """Runs a program until the test ends. Its output is in the process's `output` file."""
    started = []

    def start(*command, **options):
        output = tmp_path / f"program{len(started)}"
        with output.open("w") as out:
            started.append(subprocess.Popen(list(map(str, command)), stdout=out, stderr=out, **options))
        started[-1].output = output
        return started[-1]

    yield start
    for process in started:
        process.kill()
        process.wait()


@pytest.fixture
def s3(tmp_path):
    with seaweed.server(tmp_path / "s3") as server:
        yield server
