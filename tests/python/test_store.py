"""The store as LanceDB's own client sees it, and its vectors beside ONNX Runtime's."""

import json
import shutil
import struct
import subprocess
import threading
from datetime import UTC, datetime
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import lancedb
import numpy as np
import onnx
import onnxruntime
import pytest
from browser import ASSISTANT
from conftest import CHECKOUT, POINTSMAN, eventually, user
from huggingface_hub import hf_hub_download
from tokenizers import Tokenizer

MODEL = "Xenova/all-MiniLM-L6-v2"
QUANTIZED = "onnx/model_quantized.onnx"
CPU = Path("/proc/cpuinfo").read_text().split()
QUANTIZED_ENGINE = "bert-int8" if "avx2" in CPU and "avx512_vnni" not in CPU else "onnx"
# A preset's own vectors are shipped and not stored, so its lines are changed a little.
LINES = (CHECKOUT / "src/config/presets/explain.txt").read_text().splitlines()
UTTERANCES = ["Größe 日本語 🙂", "long text " * 300, *(f"Now: {line}" for line in LINES)]
ROUTES = f"routes: [{{name: a, reply: x, utterances: {json.dumps(UTTERANCES, ensure_ascii=False)}}}]"


def download(file):
    return hf_hub_download(MODEL, file)


def in_folder(folder, edit):
    shutil.copy(download("tokenizer.json"), folder)
    (folder / "model.onnx").write_bytes(edit(Path(download(QUANTIZED)).read_bytes()))
    return f"{{path: {folder}}}", folder / "model.onnx"


def with_another_activation(graph):
    """It still has all of BERT's names and operators."""
    half, other = (b"\x4a\x04" + struct.pack("<f", number) for number in [0.5, 0.3])
    assert graph.count(half) == 6
    return graph.replace(half, other)


@pytest.mark.parametrize(
    ("model", "engine"),
    [
        (lambda _: ("{}", download(QUANTIZED)), QUANTIZED_ENGINE),
        (lambda folder: in_folder(folder, bytes), QUANTIZED_ENGINE),
        (lambda folder: in_folder(folder, with_another_activation), "onnx"),
        (lambda _: ("{model: sentence-transformers/all-MiniLM-L6-v2}", download("onnx/model.onnx")), "bert-f32"),
    ],
    ids=["default", "folder", "not-quite-bert", "safetensors"],
)
def test_vectors_agree_with_onnx_runtime(serve, tmp_path, model, engine):
    encoder, reference = model(tmp_path)
    session = onnxruntime.InferenceSession(reference)
    tokenizer = Tokenizer.from_file(download("tokenizer.json"))
    tokenizer.no_padding()
    tokenizer.enable_truncation(256)
    gateway = serve(f"encoder: {encoder}\n{ROUTES}")
    eventually(lambda: "the encoder is loaded" in gateway.log_file.read_text(), "the log is written")
    assert f'"engine":"{engine}"' in gateway.log_file.read_text()
    rows = lancedb.connect(gateway.store).open_table("vectors").to_arrow().to_pylist()
    assert len(rows) > 50
    cosines = []
    for row in rows:
        ids = np.array([tokenizer.encode(row["text"]).ids])
        inputs = {"input_ids": ids, "attention_mask": np.ones_like(ids), "token_type_ids": np.zeros_like(ids)}
        expected = session.run(None, inputs)[0][0].mean(axis=0)
        cosines.append(np.dot(row["vector"], expected) / np.linalg.norm(expected))
    # In int8, one rounding that falls the other way can move a short text's vector. ONNX Runtime differs from
    # itself by as much when its graph optimisations are switched off.
    least, nearly_all, median = np.percentile(cosines, [0, 1, 50])
    assert least >= 0.98 and nearly_all >= 0.99 and median >= 0.9999


def test_a_newer_store_is_refused_untouched(serve):
    gateway = serve(ROUTES)
    gateway.stop()
    lancedb.connect(gateway.store).open_table("format").add([{"version": 99}])

    def contents():
        return {path: path.read_bytes() for path in gateway.store.rglob("*") if path.is_file()}

    before = contents()
    command = [POINTSMAN, "route", "hi", "-c", gateway.config, "--store", gateway.store]
    result = subprocess.run(command, capture_output=True, text=True)
    assert (result.returncode, "format version 99" in result.stderr) == (1, True)
    assert contents() == before


def test_the_encoder_is_downloaded_once_into_the_standard_cache(serve, tmp_path):
    cache = tmp_path / "hub"
    assert "downloading" in serve(ROUTES, HF_HUB_CACHE=str(cache)).log_file.read_text()
    assert "downloading" not in serve(ROUTES, HF_HUB_CACHE=str(cache)).log_file.read_text()
    assert hf_hub_download(MODEL, "onnx/model_quantized.onnx", cache_dir=cache, local_files_only=True)


def test_weights_in_a_file_of_their_own_are_downloaded_too(serve, tmp_path):
    (published := tmp_path / "hub/own/model/resolve/abc123/onnx").mkdir(parents=True)
    published.parent.with_name("main").symlink_to("abc123")
    shutil.copy(download("tokenizer.json"), published.parent)
    graph = onnx.load_from_string(Path(download(QUANTIZED)).read_bytes())
    onnx.save(graph, published / "model.onnx", save_as_external_data=True, location="model.onnx_data")

    class Hub(SimpleHTTPRequestHandler):
        def end_headers(self):
            self.send_header("x-repo-commit", "abc123")
            super().end_headers()

    hub = ThreadingHTTPServer(("127.0.0.1", 0), lambda *call: Hub(*call, directory=tmp_path / "hub"))
    threading.Thread(target=hub.serve_forever, daemon=True).start()
    variables = {"HF_ENDPOINT": f"http://127.0.0.1:{hub.server_port}", "HF_HUB_CACHE": str(tmp_path / "cache")}
    config = f"encoder: {{model: own/model}}\n{ASSISTANT}"
    # The second start finds the cache as a download without that file would have left it.
    for _ in range(2):
        assert serve(config, **variables).decide("will it be sunny on Friday?")["route"] == "weather"
        next((tmp_path / "cache").rglob("model.onnx_data")).unlink()
    hub.shutdown()


def test_a_budget_counts_only_its_own_period_of_the_ledger(serve, model):
    keys = [{"name": per, "key": per, "budget": {"amount": 100, "per": per}} for per in ["day", "month"]]
    backends = {"m": {"url": model(lambda _: "hi").url, "price": {"input": 0, "output": 0}}}
    routes = [{"name": "a", "backend": "m"}]
    gateway = serve(
        json.dumps({"server": {"api_keys": keys, "admin_key": "admin"}, "backends": backends, "routes": routes})
    )
    gateway.fetch("/v1/chat/completions", {"messages": user("hi")}, {"x-api-key": "day"})
    gateway.stop()
    ledger = lancedb.connect(gateway.store).open_table("ledger")
    [row] = ledger.to_arrow().to_pylist()
    assert (row["key"], row["purpose"], row["prompt_tokens"], row["status"]) == ("day", "answer", 7, 200)

    today = datetime.now(UTC).replace(hour=0, minute=0, second=0, microsecond=0)
    starts = {"day": today, "month": today.replace(day=1)}
    ledger.add(
        [
            row | {"key": key, "time_ms": int(start.timestamp()) * 1000 + offset, "cost": cost}
            for key, start in starts.items()
            for offset, cost in [(-1, 60.0), (0, 25.0)]
        ]
    )
    later = serve(gateway.config, gateway.store)
    eventually(lambda: later.metric("budget_used_ratio", key="admin") > 0, "the ledger is read")
    assert [later.metric("budget_used_ratio", f'"{key}"', key="admin") for key in starts] == [0.25, 0.25]
