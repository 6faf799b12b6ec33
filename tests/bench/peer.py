"""The `semantic-router` package with its defaults, on the gateway's encoder under ONNX Runtime."""

from typing import Any

import numpy as np
import onnxruntime
from harness import Json
from huggingface_hub import hf_hub_download
from semantic_router import IndexedRouter, Route
from semantic_router.encoders import DenseEncoder
from tokenizers import Tokenizer

MODEL = "Xenova/all-MiniLM-L6-v2"
_options = onnxruntime.SessionOptions()
_options.intra_op_num_threads = 1
_session = onnxruntime.InferenceSession(hf_hub_download(MODEL, "onnx/model_quantized.onnx"), _options)
_tokenizer = Tokenizer.from_file(hf_hub_download(MODEL, "tokenizer.json"))
_tokenizer.no_padding()
_tokenizer.enable_truncation(256)


def inputs_for(text: str) -> dict[str, Any]:
    ids = np.array([_tokenizer.encode(text).ids])
    return {"input_ids": ids, "attention_mask": np.ones_like(ids), "token_type_ids": np.zeros_like(ids)}


def run(inputs: dict[str, Any]) -> Any:
    return _session.run(None, inputs)[0][0]


def embed(text: str) -> list[float]:
    mean = run(inputs_for(text)).mean(axis=0)
    return list((mean / np.linalg.norm(mean)).tolist())


class MiniLM(DenseEncoder):  # type: ignore[misc]
    def __call__(self, docs: list[str]) -> list[list[float]]:
        return [embed(text) for text in docs]

    async def acall(self, docs: list[str]) -> list[list[float]]:
        return self(docs)


def router(config: Json) -> Any:
    listed = [route for route in config["routes"] if "utterances" in route]
    routes = [Route(name=route["name"], utterances=route["utterances"]) for route in listed]
    return IndexedRouter(encoder=MiniLM(name=MODEL), routes=routes)
