"""The local encoder: its vectors beside ONNX Runtime's, its files, and their download."""

import json
import math
import shutil
import struct
import subprocess
import threading
from concurrent.futures import ThreadPoolExecutor
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import lancedb
import numpy as np
import onnx
import onnxruntime
import pytest
from browser import ASSISTANT
from conftest import CHECKOUT, POINTSMAN, eventually
from huggingface_hub import hf_hub_download
from onnxruntime.quantization import QuantType, quantize_dynamic
from tokenizers import Tokenizer

MODEL = "Xenova/all-MiniLM-L6-v2"
ORIGINAL = "sentence-transformers/all-MiniLM-L6-v2"
QUANTIZED, FLOATS = "onnx/model_quantized.onnx", "onnx/model.onnx"
# A preset's own vectors are shipped and not stored, so its lines are changed a little.
LINES = (CHECKOUT / "src/config/presets/explain.txt").read_text().splitlines()
UTTERANCES = ["Größe 日本語 🙂", "long text " * 300, *(f"Now: {line}" for line in LINES)]
ROUTES = f"routes: [{{name: a, reply: x, utterances: {json.dumps(UTTERANCES, ensure_ascii=False)}}}]"


def download(file):
    return hf_hub_download(MODEL, file)


def by_onnx_runtime(graph, texts):
    session = onnxruntime.InferenceSession(graph)
    tokenizer = Tokenizer.from_file(download("tokenizer.json"))
    tokenizer.no_padding()
    tokenizer.enable_truncation(256)
    vectors = []
    for text in texts:
        ids = np.array([tokenizer.encode(text).ids])
        inputs = {"input_ids": ids, "attention_mask": np.ones_like(ids), "token_type_ids": np.zeros_like(ids)}
        mean = session.run(None, inputs)[0][0].mean(axis=0)
        vectors.append(mean / np.linalg.norm(mean))
    return np.array(vectors)


def stored_vectors(gateway):
    """Those of UTTERANCES, in order."""
    rows = lancedb.connect(gateway.store).open_table("vectors").to_arrow().to_pylist()
    own = sorted((row for row in rows if row["text"] in map(str.strip, UTTERANCES)), key=lambda row: row["text"])
    assert len(own) > 50
    return [row["text"] for row in own], np.array([row["vector"] for row in own])


def cosines_with_floats(gateway, graph):
    """Of the gateway's vectors, and of ONNX Runtime's from this graph."""
    texts, vectors = stored_vectors(gateway)
    floats = by_onnx_runtime(download(FLOATS), texts)
    return (vectors * floats).sum(axis=1), (by_onnx_runtime(graph, texts) * floats).sum(axis=1)


def await_loaded(gateway, **fields):
    eventually(lambda: "the encoder is loaded" in gateway.log_file.read_text(), "the log is written")
    for name, value in fields.items():
        assert f'"{name}":"{value}"' in gateway.log_file.read_text()


def copied(file):
    return lambda path: shutil.copy(download(file), path)


def with_weights_apart(path):
    graph = onnx.load_from_string(Path(download(FLOATS)).read_bytes())
    onnx.save(graph, path, save_as_external_data=True, location="model.onnx_data")


def with_another_activation(path):
    """It still has all of BERT's names and operators."""
    graph = Path(download(QUANTIZED)).read_bytes()
    half, other = (b"\x4a\x04" + struct.pack("<f", number) for number in [0.5, 0.3])
    assert graph.count(half) == 6
    path.write_bytes(graph.replace(half, other))


def in_folder(folder, write):
    shutil.copy(download("tokenizer.json"), folder)
    write(folder / "model.onnx")
    return f"{{path: {folder}}}"


@pytest.mark.parametrize(
    "model",
    ["{}", f"{{model: {ORIGINAL}}}", copied(QUANTIZED), copied(FLOATS), with_weights_apart],
    ids=["default", "safetensors", "folder", "floats", "weights-apart"],
)
def test_every_form_of_bert_is_as_near_to_the_floats_as_onnx_runtimes_bytes_are(serve, tmp_path, model):
    gateway = serve(f"encoder: {model if isinstance(model, str) else in_folder(tmp_path, model)}\n{ROUTES}")
    await_loaded(gateway, engine="bert-int8")
    own, theirs = cosines_with_floats(gateway, download(QUANTIZED))
    assert own.min() >= 0.98 and own.mean() >= theirs.mean()


def test_weights_of_eight_unsigned_bits_with_one_scale_lose_nothing_either(serve, tmp_path):
    def quantise(path):
        quantize_dynamic(shutil.copy(download(FLOATS), tmp_path / "floats"), path, weight_type=QuantType.QUInt8)

    gateway = serve(f"encoder: {in_folder(tmp_path, quantise)}\n{ROUTES}")
    await_loaded(gateway, engine="bert-int8")
    own, theirs = cosines_with_floats(gateway, tmp_path / "model.onnx")
    assert own.mean() >= theirs.mean()


def test_a_graph_that_only_looks_like_bert_is_run_as_it_is_written(serve, tmp_path):
    gateway = serve(f"encoder: {in_folder(tmp_path, with_another_activation)}\n{ROUTES}")
    await_loaded(gateway, engine="onnx")
    texts, vectors = stored_vectors(gateway)
    cosines = (vectors * by_onnx_runtime(tmp_path / "model.onnx", texts)).sum(axis=1)
    # In int8, one rounding that falls the other way can move a short text's vector. ONNX Runtime differs from
    # itself by as much when its graph optimisations are switched off.
    least, nearly_all, median = np.percentile(cosines, [0, 1, 50])
    assert least >= 0.98 and nearly_all >= 0.99 and median >= 0.9999


def test_a_vector_is_the_same_alone_in_a_crowd_and_with_other_instructions(serve):
    texts = [" ".join(line.split()[: 2 + index % 9]) for index, line in enumerate(LINES[:96])]

    def embed(gateway, texts):
        return [it.embedding for it in gateway.client.embeddings.create(model="local", input=texts).data]

    gateway, portable = serve(ASSISTANT), serve(ASSISTANT, POINTSMAN_INSTRUCTIONS="portable")
    await_loaded(portable, instructions="portable")
    alone = [embed(gateway, [text])[0] for text in texts]
    assert embed(gateway, texts) == alone
    assert embed(portable, texts[::-1]) == alone[::-1]
    with ThreadPoolExecutor(32) as pool:
        assert list(pool.map(lambda text: embed(gateway, [text])[0], texts)) == alone


def failure(folder, config, **variables):
    (folder / "routes.yaml").write_text(config)
    command = ["env", *(f"{name}={value}" for name, value in variables.items()), POINTSMAN, "route", "hi"]
    result = subprocess.run(command, cwd=folder, capture_output=True, text=True)
    assert result.returncode == 1 and "panicked" not in result.stderr
    return result.stderr


def test_instructions_that_the_cpu_lacks_are_refused_with_those_that_it_has(tmp_path):
    message = failure(tmp_path, ROUTES, POINTSMAN_INSTRUCTIONS="mmx")
    assert 'POINTSMAN_INSTRUCTIONS is "mmx"' in message and "portable" in message


@pytest.mark.parametrize(
    ("damage", "settings", "cause"),
    [
        (lambda weights: weights[:-1], {}, "not as long as its header says"),
        (lambda _: b"version https://git-lfs.github.com/spec/v1\n", {}, "no valid header"),
        (lambda weights: weights[: -4 << 20] + struct.pack("<f", math.nan) * (1 << 20), {}, "not finite"),
        (bytes, {"hidden_size": 768}, "does not agree with config.json"),
        (bytes, {"num_attention_heads": 0}, "do not fit together"),
        (bytes, {"num_hidden_layers": 7}, "no tensor encoder.layer.6"),
    ],
)
def test_damaged_weights_are_refused_with_the_cause(tmp_path, damage, settings, cause):
    config, weights = (Path(hf_hub_download(ORIGINAL, file)) for file in ["config.json", "model.safetensors"])
    shutil.copy(download("tokenizer.json"), tmp_path)
    (tmp_path / "config.json").write_text(json.dumps(json.loads(config.read_text()) | settings))
    (tmp_path / "model.safetensors").write_bytes(damage(weights.read_bytes()))
    assert cause in failure(tmp_path, f"encoder: {{path: {tmp_path}}}\n{ROUTES}")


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
