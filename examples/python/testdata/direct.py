"""Prints the embedding of each argument as JSON. It shares no code with the worker, and runs the texts one by one, unpadded."""

import json
import sys

import numpy as np
import onnxruntime
from huggingface_hub import hf_hub_download
from tokenizers import Tokenizer

MODEL = "Xenova/all-MiniLM-L6-v2"
network = onnxruntime.InferenceSession(hf_hub_download(MODEL, "onnx/model.onnx"))
tokenizer = Tokenizer.from_file(hf_hub_download(MODEL, "tokenizer.json")).compile()


def embed(text):
    *tokens, separator = tokenizer.encode(text, padding=None, truncation=None).ids
    ids = np.array([tokens[:255] + [separator]], np.int64)
    (states,) = network.run(None, {"input_ids": ids, "attention_mask": np.ones_like(ids), "token_type_ids": np.zeros_like(ids)})
    mean = states[0].mean(axis=0)
    return (mean / np.linalg.norm(mean)).tolist()


json.dump([embed(text) for text in sys.argv[1:]], sys.stdout)
