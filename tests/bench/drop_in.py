"""Pointsman in LiteLLM's place: a folder of its configs, the two side by side, Open WebUI's menu, and a large upload.

The providers are one scripted mock.
"""

import json
import os
import re
import shutil
import subprocess
import sys
import urllib.error
import urllib.request
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from threading import Thread

import load
import yaml
from harness import POINTSMAN, SCRATCH, Json, megabytes, print_header, print_row, running, serving, wait_until
from others import alone, open_webui
from playwright.sync_api import sync_playwright

KEY = "sk-master"
PROVIDERS = ["openai", "anthropic", "gemini", "groq", "openrouter", "mistral", "deepseek"]
# Enough that each of two deployments is all but sure to answer once.
DRAWS = 16
UPLOAD = 25_000_000
# A provider, its key and a model.
Destination = tuple[str, str, str]


class Mock(BaseHTTPRequestHandler):
    """Each provider is under a path of its own. It says who it is, unless that is among the `failing`."""

    failing: frozenset[Destination] = frozenset()

    def do_GET(self) -> None:
        self.reply(200, {"data": [{"id": "first"}, {"id": "second"}]})

    def do_POST(self) -> None:
        raw = self.rfile.read(int(self.headers["content-length"]))
        if "/audio/" in self.path:
            return self.reply(200, {"text": "Heard."})
        in_path = re.search(r"models/(.*):", self.path)
        key = self.headers["x-api-key"] or self.headers["x-goog-api-key"] or self.headers["authorization"] or ""
        own = self.path.split("/")[1], key.removeprefix("Bearer "), in_path[1] if in_path else json.loads(raw)["model"]
        if own in self.failing:
            return self.reply(500, {"error": {"message": "Down."}})
        text, usage = json.dumps(own), {"input_tokens": 1, "output_tokens": 1}
        choice = {"index": 0, "message": {"role": "assistant", "content": text}, "finish_reason": "stop"}
        candidate = {"content": {"role": "model", "parts": [{"text": text}]}, "finishReason": "STOP"}
        reply: Json = {"object": "chat.completion", "created": 1, "choices": [choice], "service_tier": "auto"}
        if in_path:
            reply = {"candidates": [candidate], "usageMetadata": {"promptTokenCount": 1, "totalTokenCount": 2}}
        elif self.path.endswith("/messages"):
            reply = {"type": "message", "content": [{"type": "text", "text": text}], "stop_reason": "end_turn"}
            reply["usage"] = usage
        self.reply(200, {"id": "1", "model": own[2]} | reply)

    def reply(self, status: int, body: Json) -> None:
        self.send_response(status)
        self.send_header("content-type", "application/json")
        self.end_headers()
        self.wfile.write(json.dumps(body).encode())

    def log_message(self, *_: object) -> None:
        pass


def variables_for(text: str) -> dict[str, str]:
    """A value for each variable that a config names."""
    forms = {"BASE|URL": "http://127.0.0.1:1", "MODEL": "openai/any", "REGION|PROJECT|VERSION": "any-1", "MASTER": KEY}
    names = re.findall(r"(?:os\.environ/|\$\{)(\w+)", text)
    return {name: next((it for form, it in forms.items() if re.search(form, name)), name.lower()) for name in names}


def imported(source: Path, variables: dict[str, str]) -> tuple[Path, str]:
    config = SCRATCH / source.stem / "routes.yaml"
    config.parent.mkdir(exist_ok=True)
    config.unlink(missing_ok=True)
    command = [*alone(variables), POINTSMAN, "init", "-c", str(config), "--from-litellm", str(source)]
    return config, subprocess.run(command, stdout=subprocess.PIPE, text=True, check=True).stdout


def import_all(sources: list[Path]) -> None:
    print_header("Config", "Models", "Carried over", "With a note of their own", "Lost in silence", "`check`")
    for source in sources:
        config, printed = imported(source, variables_for(source.read_text()))
        names = [entry["model_name"] for entry in yaml.safe_load(source.read_text())["model_list"]]
        kept = yaml.safe_load(config.read_text())["models"]
        noted = sum(len(lines.split(",")) for lines in re.findall(r":([\d,]+): model_name:", printed))
        lost = [name for name in names if name not in kept and f"`{name}`" not in printed]
        command = [*alone(variables_for(config.read_text())), POINTSMAN, "check", "-c", str(config)]
        checked = subprocess.run(command, capture_output=True, text=True)
        verdict = checked.stderr.strip() or "passes"
        print_row(source.stem, len(names), sum(name in kept for name in names), noted, len(lost), verdict)


def destinations(origin: str, name: str) -> frozenset[Destination]:
    found = set()
    for draw in range(DRAWS):
        body = json.dumps({"model": name, "messages": [{"role": "user", "content": f"Count to {draw}."}]}).encode()
        headers = {"authorization": f"Bearer {KEY}", "content-type": "application/json"}
        request = urllib.request.Request(f"{origin}/v1/chat/completions", body, headers)
        with suppress(urllib.error.HTTPError), urllib.request.urlopen(request) as reply:
            found.add(tuple(json.loads(json.load(reply)["choices"][0]["message"]["content"])))
    return frozenset(found)


@contextmanager
def litellm(written: Json, variables: dict[str, str]) -> Iterator[str]:
    """Without its pauses, and without what needs another service."""
    router = written["router_settings"] | {"num_retries": 0, "disable_cooldowns": True}
    config = {"model_list": written["model_list"], "router_settings": router, "general_settings": {"master_key": KEY}}
    (SCRATCH / "litellm.yaml").write_text(yaml.safe_dump(config))
    port, prefix = load.free_port(), alone(variables | {"LITELLM_LOCAL_MODEL_COST_MAP": "True"})
    options = ["--config", str(SCRATCH / "litellm.yaml"), "--host", "127.0.0.1", "--port", str(port)]
    with running([*prefix, os.environ["LITELLM"], *options], "litellm") as process:
        wait_until(lambda: load.is_open(port) or process.poll() is not None, 300)
        yield f"http://127.0.0.1:{port}"


def side_by_side(source: Path, mock: str) -> None:
    """Each name, and then again with all that have answered so far failing, until none is left."""
    written = yaml.safe_load(source.read_text())
    variables = variables_for(source.read_text()) | {f"{it.upper()}_API_BASE": f"{mock}/{it}/v1" for it in PROVIDERS}
    variables["ANTHROPIC_API_BASE"] = f"{mock}/anthropic"
    config, _ = imported(source, variables)
    with litellm(written, variables) as theirs:
        for name in dict.fromkeys(entry["model_name"] for entry in written["model_list"]):
            Mock.failing, steps = frozenset(), []
            while True:
                # A new one for each step, which knows nothing of the backends' health.
                with serving(config, prefix=alone(variables)) as ours:
                    expected, found = destinations(theirs, name), destinations(ours.origin, name)
                steps.append(" or ".join(sorted(f"{it[0]} {it[2]}" for it in expected)) or "an error")
                if not expected or found != expected:
                    break
                Mock.failing |= expected
            print_row(source.stem, name, ", then ".join(steps), "same" if found == expected else sorted(found))


def has_fallbacks_on_the_mock(source: Path) -> bool:
    written = yaml.safe_load(source.read_text())
    settings = [entry["litellm_params"] for entry in written["model_list"]]
    is_movable = all(
        "api_base" not in it and it["model"].split("/")[0] in [*PROVIDERS, "auto_router"] for it in settings
    )
    return is_movable and bool(written.get("router_settings", {}).get("fallbacks"))


def open_webuis_menu(origin: str) -> list[str]:
    with open_webui(origin, "unused", WEBUI_AUTH="False") as address, sync_playwright() as playwright:
        quiet = ["--disable-background-networking", "--disable-component-update"]
        page = playwright.chromium.launch(executable_path=shutil.which("chromium"), args=quiet).new_page()
        page.route(lambda url: not url.startswith("http://127.0.0.1"), lambda route: route.abort())
        page.goto(address)
        page.get_by_role("button", name="Okay, Let's Go!").click()
        page.locator("[id^=model-selector-][id$=-button]").first.click()
        page.get_by_role("option").first.wait_for()
        return [str(option.get_attribute("data-value")) for option in page.get_by_role("option").all()]


def menu_and_upload(mock: str) -> None:
    config = SCRATCH / "own/routes.yaml"
    config.parent.mkdir()
    config.write_text(f"""
backends: {{large: {{url: '{mock}/openai/v1', model: big}}, open: {{url: '{mock}/openai/v1'}}}}
models: {{gpt-4o: {{backend: large}}, support-bot: {{route: chat}}, "acme/*": {{backend: open}}}}
routing: {{allow_pinning: false}}
routes: [{{name: chat, backend: large}}]""")
    with serving(config) as gateway:

        def upload(size: int) -> None:
            start = b'--b\r\nContent-Disposition: form-data; name="file"; filename="a.mp3"\r\n\r\n'
            end = b'\r\n--b\r\nContent-Disposition: form-data; name="model"\r\n\r\nacme/ears\r\n--b--\r\n'
            headers = {"content-type": "multipart/form-data; boundary=b"}
            url = f"{gateway.origin}/v1/audio/transcriptions"
            urllib.request.urlopen(urllib.request.Request(url, start + os.urandom(size) + end, headers)).read()

        upload(1000)
        before = megabytes(gateway.pid)
        gateway.forget_peak_memory()
        upload(UPLOAD)
        print(
            f"\nAn upload of {UPLOAD / 1e6:.0f} MB adds {megabytes(gateway.pid, 'VmHWM') - before:.0f} MB at its peak."
        )
        print(f"Open WebUI's menu: {', '.join(open_webuis_menu(gateway.origin))}")


def main(folder: Path) -> None:
    sources = sorted(folder.glob("*.y*ml"))
    server = ThreadingHTTPServer(("127.0.0.1", 0), Mock)
    Thread(target=server.serve_forever, daemon=True).start()
    mock = f"http://127.0.0.1:{server.server_port}"
    import_all(sources)
    print()
    print_header("Config", "Name", "Through LiteLLM", "Through Pointsman")
    for source in filter(has_fallbacks_on_the_mock, sources):
        side_by_side(source, mock)
    menu_and_upload(mock)


if __name__ == "__main__":
    main(Path(sys.argv[1]))
