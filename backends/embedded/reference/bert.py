"""Records reference embeddings with a plain BERT in numpy, which shares no code with the gateway.

    python bert.py E5_SMALL_FOLDER MULTILINGUAL_FOLDER > vectors.jsonl

It needs scipy, safetensors and conformance/python/requirements.txt. The texts are model-written.
"""

import json
import sys
from pathlib import Path

import numpy as np
from safetensors.numpy import load_file
from scipy.special import erf, softmax
from tokenizers import Tokenizer

TEXTS = {
    "e5-small": [
        "Could I move Thursday's appointment to the week after?",
        "The new tablets help, but the pharmacy queue was dreadful and nobody apologised.",
    ],
    "multilingual": [
        "Necesito cambiar la cita del jueves, por favor.",
        "我的处方还没有送到药房。",
    ],
}
PREFIXES = {"e5-small": "query: ", "multilingual": ""}
LAYERS = [0, 7, 12]


class Bert:
    def __init__(self, folder: Path) -> None:
        self.config = json.loads((folder / "config.json").read_text())
        self.tokenizer = Tokenizer.from_file(str(folder / "tokenizer.json"))
        self.tokenizer.no_padding()
        self.tokenizer.no_truncation()
        self.weights = load_file(folder / "model.safetensors")

    def dense(self, name: str, x: np.ndarray) -> np.ndarray:
        return np.asarray(x @ self.weights[f"{name}.weight"].T + self.weights[f"{name}.bias"])

    def normalised(self, name: str, x: np.ndarray) -> np.ndarray:
        spread = np.sqrt(x.var(-1, keepdims=True) + self.config["layer_norm_eps"])
        x = (x - x.mean(-1, keepdims=True)) / spread
        return np.asarray(x * self.weights[f"{name}.LayerNorm.weight"] + self.weights[f"{name}.LayerNorm.bias"])

    def layer(self, name: str, x: np.ndarray) -> np.ndarray:
        heads = self.config["num_attention_heads"]
        query, key, value = (
            self.dense(f"{name}.attention.self.{part}", x).reshape(len(x), heads, -1).swapaxes(0, 1)
            for part in ("query", "key", "value")
        )
        shares = softmax(query @ key.swapaxes(1, 2) / query.shape[-1] ** 0.5, axis=-1)
        attended = (shares @ value).swapaxes(0, 1).reshape(x.shape)
        x = x + self.dense(f"{name}.attention.output.dense", attended)
        x = self.normalised(f"{name}.attention.output", x)
        wide = self.dense(f"{name}.intermediate.dense", x)
        wide = wide * (1 + erf(wide / 2**0.5)) / 2
        return self.normalised(f"{name}.output", x + self.dense(f"{name}.output.dense", wide))

    def pooled_layers(self, text: str) -> np.ndarray:
        ids = list(self.tokenizer.encode(text).ids)
        x = self.weights["embeddings.word_embeddings.weight"][ids]
        x = x + self.weights["embeddings.position_embeddings.weight"][: len(ids)]
        x = x + self.weights["embeddings.token_type_embeddings.weight"][0]
        states = [self.normalised("embeddings", x)]
        for layer in range(self.config["num_hidden_layers"]):
            states.append(self.layer(f"encoder.layer.{layer}", states[-1]))
        means = np.stack(states).mean(1)
        return np.asarray(means / np.linalg.norm(means, axis=1, keepdims=True))


if __name__ == "__main__":
    for (model, texts), folder in zip(TEXTS.items(), sys.argv[1:], strict=True):
        bert = Bert(Path(folder))
        for text in texts:
            pooled = bert.pooled_layers(PREFIXES[model] + text)
            for layer in LAYERS:
                thousandths = np.rint(pooled[layer] * 1000).astype(int).tolist()
                row = {"model": model, "text": text, "layer": layer, "thousandths": thousandths}
                print(json.dumps(row, ensure_ascii=False, separators=(",", ":")))
