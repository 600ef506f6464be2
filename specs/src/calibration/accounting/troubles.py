"""Writes troubles.bin: centroids of the lines of troubles.txt, for each encoder.

    python troubles.py MINILM_FOLDER MULTILINGUAL_FOLDER

Needs safetensors and conformance/python/requirements.txt. The file is rows of 384 signed bytes.
The committed one was made with onnxruntime 1.32; with 1.28, the rows for MiniLM differ.
"""

import math
import sys
from collections.abc import Callable
from pathlib import Path

import numpy as np
import onnxruntime
from safetensors.numpy import load_file
from tokenizers import Tokenizer

HERE = Path(__file__).parent
SEEDS = 40
HEADS = 12
LAYERS = 12

Encoder = Callable[[np.ndarray], np.ndarray]


def minilm(folder: Path) -> Encoder:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    session = onnxruntime.InferenceSession(folder / "model_quantized.onnx", options)

    def encode(ids: np.ndarray) -> np.ndarray:
        batch = ids[None]
        inputs = {"input_ids": batch, "attention_mask": batch * 0 + 1, "token_type_ids": batch * 0}
        return np.asarray(session.run(None, inputs)[0][0])

    return encode


def multilingual(folder: Path) -> Encoder:
    weights = load_file(folder / "model.safetensors")
    erf = np.vectorize(math.erf, otypes=[np.float32])

    def linear(x: np.ndarray, name: str) -> np.ndarray:
        return np.asarray(x @ weights[f"{name}.weight"].T + weights[f"{name}.bias"])

    def norm(x: np.ndarray, name: str) -> np.ndarray:
        x = (x - x.mean(-1, keepdims=True)) / np.sqrt(x.var(-1, keepdims=True) + 1e-12)
        return np.asarray(x * weights[f"{name}.LayerNorm.weight"] + weights[f"{name}.LayerNorm.bias"])

    def encode(ids: np.ndarray) -> np.ndarray:
        x = weights["embeddings.word_embeddings.weight"][ids]
        x = x + weights["embeddings.position_embeddings.weight"][: len(ids)]
        x = norm(x + weights["embeddings.token_type_embeddings.weight"][0], "embeddings")
        for layer in (f"encoder.layer.{index}" for index in range(LAYERS)):
            query, key, value = (
                linear(x, f"{layer}.attention.self.{part}").reshape(len(ids), HEADS, -1).swapaxes(0, 1)
                for part in ("query", "key", "value")
            )
            scores = query @ key.swapaxes(1, 2) / math.sqrt(query.shape[-1])
            shares = np.exp(scores - scores.max(-1, keepdims=True))
            mixed = (shares / shares.sum(-1, keepdims=True) @ value).swapaxes(0, 1).reshape(x.shape)
            x = norm(x + linear(mixed, f"{layer}.attention.output.dense"), f"{layer}.attention.output")
            wide = linear(x, f"{layer}.intermediate.dense")
            wide = wide * (1 + erf(wide / math.sqrt(2))) / 2
            x = norm(x + linear(wide, f"{layer}.output.dense"), f"{layer}.output")
        return np.asarray(x)

    return encode


def unit(rows: np.ndarray) -> np.ndarray:
    return np.asarray(rows / np.linalg.norm(rows, axis=-1, keepdims=True))


def embed(folder: Path, encode: Encoder, texts: list[str]) -> np.ndarray:
    tokenizer = Tokenizer.from_file(str(folder / "tokenizer.json"))
    tokenizer.no_padding()
    return unit(np.array([encode(np.array(tokenizer.encode(text).ids, np.int64)).mean(0) for text in texts]))


def centroids(rows: np.ndarray) -> np.ndarray:
    """Spherical k-means. A cluster of one line is dropped."""
    found: np.ndarray = rows[np.linspace(0, len(rows) - 1, SEEDS).astype(int)]
    for _ in range(6):
        nearest = (rows @ found.T).argmax(1)
        clusters = [rows[nearest == index] for index in range(len(found))]
        found = unit(np.array([cluster.sum(0) for cluster in clusters if len(cluster) > 1]))
    return found


def main() -> None:
    lines = (HERE / "troubles.txt").read_text().splitlines()
    texts = [line for line in lines if not line.startswith("//")]
    folders = [Path(argument) for argument in sys.argv[1:]]
    pairs = zip(folders, (minilm, multilingual), strict=True)
    rows = np.vstack([centroids(embed(folder, load(folder), texts)) for folder, load in pairs])
    scaled = rows / np.abs(rows).max(1, keepdims=True) * 127
    (HERE / "troubles.bin").write_bytes(scaled.round().astype(np.int8).tobytes())


if __name__ == "__main__":
    main()
