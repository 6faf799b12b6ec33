"""Through a real nginx, and to a real model on llama.cpp and Ollama. The model proves protocols, and no quality."""

import os
import re
import socket
import subprocess
import urllib.error
import urllib.request
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, suppress

import anthropic
import cohere
import openai
import pytest
import trustme
from conftest import POINTSMAN, eventually, free_port, is_open, user
from reranker import write_reranker


@pytest.fixture
def behind_nginx(spawn, serve, tmp_path):
    """A gateway whose backend is behind an nginx with TLS and HTTP/2."""

    def start(backend, more=""):
        authority, port = trustme.CA(), free_port()
        authority.issue_cert("127.0.0.1").private_key_and_cert_chain_pem.write_to_path(tmp_path / "tls.pem")
        authority.cert_pem.write_to_path(tmp_path / "authority.pem")
        temporary = "".join(
            f"{kind}_temp_path {tmp_path}/{kind};" for kind in ["client_body", "proxy", "fastcgi", "uwsgi", "scgi"]
        )
        (tmp_path / "nginx.conf").write_text(f"""
daemon off; master_process off; pid {tmp_path}/pid; error_log stderr; events {{ worker_connections 1000; }}
http {{ {temporary} access_log off; client_max_body_size 0; {more}
  server {{ listen 127.0.0.1:{port} ssl http2;
    ssl_certificate {tmp_path}/tls.pem; ssl_certificate_key {tmp_path}/tls.pem;
    location / {{ proxy_pass {backend.url.removesuffix("/v1")}; proxy_buffering off; }} }} }}""")
        spawn("nginx", "-c", tmp_path / "nginx.conf", "-e", "stderr", env={"PATH": os.environ["PATH"]})
        eventually(lambda: is_open(port), "nginx starts")
        behind = f"{{url: 'https://127.0.0.1:{port}/v1', timeouts: {{first_byte: 30s}}}}"
        config = f"backends: {{m: {behind}}}\nroutes: [{{name: a, backend: m}}]"
        return serve(config, SSL_CERT_FILE=str(tmp_path / "authority.pem"))

    return start


def echo(request):
    return request["messages"][-1]["content"]


def test_requests_pass_an_nginx_that_keeps_closing_idle_connections(behind_nginx, model):
    backend = model(echo)
    gateway = behind_nginx(backend, "keepalive_timeout 2ms;")
    texts = [f"{number} " * (100_000 if number % 50 == 0 else 1) for number in range(400)]
    with ThreadPoolExecutor(3) as pool:
        assert list(pool.map(lambda text: gateway.say(text, stream=len(text) % 2 == 0), texts)) == texts
    assert len(backend.requests) == len(texts)


def test_stalled_clients_hold_up_nobody_at_nginx(behind_nginx, model):
    backend = model(lambda request: "x" * 15_000_000 if request.get("stream") else "ok")
    gateway, body = behind_nginx(backend), b'{"stream": true, "messages": [{"role": "user", "content": "hi"}]}'
    with ExitStack() as stalled:
        for _ in range(3):
            client = stalled.enter_context(socket.create_connection(("127.0.0.1", int(gateway.origin.split(":")[2]))))
            client.sendall(
                b"POST /v1/chat/completions HTTP/1.1\r\nhost: localhost\r\ncontent-length: %d\r\n\r\n%b"
                % (len(body), body)
            )
        eventually(lambda: len(backend.requests) == 3, "they are being answered")
        assert [gateway.say("hi") for _ in range(20)] == ["ok"] * 20


@pytest.fixture
def llama(spawn, tmp_path):
    shown = subprocess.check_output(
        ["ollama", "show", "--modelfile", os.environ["OLLAMA_MODEL"]],
        env=os.environ | {"OLLAMA_HOST": os.environ["OLLAMA_URL"]},
        text=True,
    )
    return start_llama(spawn, tmp_path, "-m", re.search(r"(?m)^FROM (/.*)", shown)[1], "--jinja", "-c", 2048)


def start_llama(spawn, home, *options):
    port = free_port()
    server = spawn(
        "llama-server", *options, "--port", port, "--offline", env={"PATH": os.environ["PATH"], "HOME": home}
    )

    def is_ready():
        assert server.poll() is None, server.output.read_text()
        with suppress(urllib.error.URLError):
            return urllib.request.urlopen(f"http://127.0.0.1:{port}/health").status == 200

    eventually(is_ready, "llama-server has loaded its model")
    return f"http://127.0.0.1:{port}/v1"


def ask_in_each_protocol(gateway, model):
    question, claude = "Name a colour.", anthropic.Anthropic(base_url=gateway.origin, api_key="unused", max_retries=0)
    for streams in (False, True):
        yield gateway.say(question, model=model, max_tokens=16, stream=streams)
    yield gateway.client.responses.create(model=model, input=question, max_output_tokens=16).output_text
    events = gateway.client.responses.create(model=model, input=question, max_output_tokens=16, stream=True)
    yield "".join(event.delta for event in events if event.type == "response.output_text.delta")
    yield claude.messages.create(model=model, messages=user(question), max_tokens=16).content[0].text
    with claude.messages.stream(model=model, messages=user(question), max_tokens=16) as stream:
        yield stream.get_final_text()


def test_each_client_protocol_reaches_a_real_model_in_each_backend_protocol(serve, llama):
    apis = ["chat", "responses", "messages"]
    backends = ", ".join(
        f"{api}: {{provider: llama.cpp, url: '{llama}', api: {api}, model: tiny, expose: true}}" for api in apis
    )
    gateway = serve(f"backends: {{{backends}}}\nroutes: [{{name: a, backend: chat}}]")
    for api in apis:
        assert all(text.strip() for text in ask_in_each_protocol(gateway, f"backend:{api}")), api
    assert gateway.metric("upstream_attempts_total", '"ok"') == gateway.metric("upstream_attempts_total") == 18
    assert gateway.metric("estimated_tokens_total") == 0


def test_a_live_check_says_what_works_and_what_to_change(serve, ollama, tmp_path):
    url, model = ollama["BACKEND_URL"], ollama["BACKEND_MODEL"]
    (tmp_path / "routes.yaml").write_text(f"""
backends:
  good: {{provider: ollama, url: '{url}', model: {model}}}
  unknown: {{provider: ollama, url: '{url}', model: no-such-model}}
routes: [{{name: a, backend: good}}]
""")
    done = subprocess.run([POINTSMAN, "check", "--live"], cwd=tmp_path, capture_output=True, text=True)
    good, unknown = done.stdout.split("Backend ")[1:]
    assert all(re.search(f"{what} +ok\n", good) for what in ("reachable", "key", "model", "streaming"))
    assert "tool_calling: json" in good and "structured output" in good
    assert re.search(r"model +FAILED: .*backends.unknown.model", unknown) and done.returncode == 1
    gateway = serve(tmp_path / "routes.yaml")
    assert all(text.strip() for text in ask_in_each_protocol(gateway, "auto"))


def test_coheres_client_reranks_and_azures_chats_and_completes_with_real_models(serve, llama, spawn, tmp_path):
    sorter = start_llama(spawn, tmp_path, "-m", write_reranker(tmp_path / "reranker.gguf"), "--reranking")
    gateway = serve(f"""
backends:
  sorter: {{provider: llama.cpp, url: '{sorter}', model: minilm, api: rerank, price: {{input: 1}}}}
  tiny: {{provider: llama.cpp, url: '{llama}', model: tiny}}
models: {{rerank-v3.5: {{backend: sorter}}, gpt-4o: {{backend: tiny}}}}
routes: [{{name: a, reply: Not the model.}}]""")
    documents = ["Bananas are rich in potassium.", "Oslo is the capital of Norway.", "The match ended in a draw."]
    for kind in (cohere.ClientV2, cohere.Client):
        client = kind(api_key="unused", base_url=gateway.origin)
        ranked = client.rerank(model="rerank-v3.5", query="What is Norway's capital?", documents=documents, top_n=2)
        assert (len(ranked.results), ranked.results[0].index) == (2, 1)
    eventually(lambda: gateway.metric("requests_total") == 2, "both have ended")
    assert gateway.metric("cost_total") > 0 == gateway.metric("estimated_tokens_total")

    azure = openai.AzureOpenAI(azure_endpoint=gateway.origin, api_key="unused", api_version="2024-10-21")
    reply = azure.chat.completions.create(model="gpt-4o", messages=user("Name a colour."), max_tokens=8)
    assert reply.choices[0].message.content not in ("", "Not the model.")
    asked = {"model": "gpt-4o", "prompt": "One, two, three,", "max_tokens": 8, "temperature": 0}
    whole = azure.completions.create(**asked).choices[0].text
    chunks = azure.completions.create(**asked, stream=True)
    assert whole.strip() and "".join(choice.text for chunk in chunks for choice in chunk.choices) == whole
