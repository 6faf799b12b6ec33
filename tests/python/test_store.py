"""The store as LanceDB's own client sees it, and its vectors beside ONNX Runtime's."""

import json
import shutil
import struct
import subprocess
from pathlib import Path

import lancedb
import numpy as np
import onnxruntime
import pytest
from conftest import CHECKOUT, POINTSMAN, eventually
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
