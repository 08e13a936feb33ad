"""Serves sentence embeddings from all-MiniLM-L6-v2, which it downloads on its first run."""

import argparse

import numpy as np
import onnxruntime
from huggingface_hub import hf_hub_download
from tokenizers import Padding, Tokenizer, Truncation
from worker import BadRequest, Tensors, serve

MODEL = "Xenova/all-MiniLM-L6-v2"
MAX_TEXTS = 64
MAX_BYTES = 1 << 20
MAX_TOKENS = 256  # of one text; the rest is cut off


class Embedder:
    def __init__(self) -> None:
        self.network = onnxruntime.InferenceSession(hf_hub_download(MODEL, "onnx/model.onnx"))
        self.tokenizer = Tokenizer.from_file(hf_hub_download(MODEL, "tokenizer.json")).compile()

    def __call__(self, inputs: Tensors) -> Tensors:
        encodings = self.tokenizer.encode_batch(read_texts(inputs), padding=Padding(), truncation=Truncation(MAX_TOKENS))
        ids = np.array([encoding.ids for encoding in encodings], np.int64)
        mask = np.array([encoding.attention_mask for encoding in encodings], np.int64)
        (states,) = self.network.run(None, {"input_ids": ids, "attention_mask": mask, "token_type_ids": np.zeros_like(ids)})
        # A text's embedding is the mean of its tokens' states, scaled to length 1.
        sums = (states * mask[:, :, np.newaxis]).sum(axis=1)
        return {"embeddings": (sums / np.linalg.norm(sums, axis=1, keepdims=True)).astype(np.float32)}


def read_texts(inputs: Tensors) -> list[str]:
    """Cuts the tensor "text", which is UTF-8, into pieces of the sizes in "lengths"."""
    for name, dtype in {"text": "uint8", "lengths": "int64"}.items():
        if name not in inputs or inputs[name].dtype != dtype or inputs[name].ndim != 1:
            raise BadRequest(f"want a tensor {name!r} of {dtype}, with one axis")
    text, lengths = inputs["text"], inputs["lengths"]
    if not 1 <= len(lengths) <= MAX_TEXTS or len(text) > MAX_BYTES:
        raise BadRequest(f"want 1 to {MAX_TEXTS} texts, of at most {MAX_BYTES} bytes in all")
    if lengths.min() < 0 or sum(lengths.tolist()) != len(text):
        raise BadRequest(f"the lengths do not divide the {len(text)} bytes of text")
    try:
        return [piece.tobytes().decode() for piece in np.split(text, lengths.cumsum()[:-1])]
    except UnicodeDecodeError as error:
        raise BadRequest(f"a text is not UTF-8: {error}") from error


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("locator", nargs="?", default="tcp://127.0.0.1:4433", help="where to listen (%(default)s)")
    serve(parser.parse_args().locator, Embedder())
