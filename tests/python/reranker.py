"""A public cross-encoder, in the form that llama.cpp loads."""

from pathlib import Path

import gguf
from huggingface_hub import hf_hub_download
from safetensors.numpy import load_file

SOURCE = "cross-encoder/ms-marco-MiniLM-L6-v2"
LAYERS = 6


def write_reranker(path):
    writer = gguf.GGUFWriter(path, "bert")
    writer.add_block_count(LAYERS)
    writer.add_context_length(512)
    writer.add_embedding_length(384)
    writer.add_feed_forward_length(1536)
    writer.add_head_count(12)
    writer.add_layer_norm_eps(1e-12)
    writer.add_causal_attention(False)
    words = Path(hf_hub_download(SOURCE, "vocab.txt")).read_text().removesuffix("\n").split("\n")
    writer.add_tokenizer_model("bert")
    # llama.cpp marks the start of a word, where WordPiece marks the rest.
    writer.add_token_list([it if it[0] + it[-1] == "[]" else it[2:] if it[:2] == "##" else f"▁{it}" for it in words])
    writer.add_token_type_count(2)
    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.BERT, LAYERS)
    for name, tensor in load_file(hf_hub_download(SOURCE, "model.safetensors")).items():
        stem, kind = name.removeprefix("bert.").rsplit(".", 1)
        if kind != "position_ids":
            own = {"pooler.dense": "cls", "classifier": "cls.output"}.get(stem) or names.get_name(stem)
            writer.add_tensor(f"{own}.{kind}", tensor)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()
    return path
