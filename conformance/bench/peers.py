"""The peers, and the instant mock backend."""

import json
import os
import subprocess
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

from rig import CACHE, HERE, Request, Rig, free_port, running

QUESTIONS: dict[str, dict[str, Any]] = {
    "team": {
        "type": "choice",
        "instructions": "Which team should take this?",
        "criteria": {
            "cards": "Lost, late or blocked cards",
            "payments": "Transfers and charges",
            "other": "Anything else",
        },
    },
    "urgency": {
        "type": "score",
        "instructions": "How soon does it need a reply?",
        "criteria": ["later", "soon", "now"],
    },
    "refund": {"type": "noul", "instructions": "Is a refund being asked for?"},
}
ANSWERS = {
    "team": {
        "type": "choice",
        "choice": "cards",
        "confidence": 0.85,
        "probabilities": {"cards": 0.9, "payments": 0.07, "other": 0.03},
    },
    "urgency": {
        "type": "score",
        "score": 1.1,
        "confidence": 0.55,
        "legend": {"0": "later", "1": "soon", "2": "now"},
        "probabilities": {"0": 0.1, "1": 0.7, "2": 0.2},
    },
    "refund": {"type": "noul", "noul": 0.04},
}
LETTERS = [{"token": letter, "logprob": logprob} for letter, logprob in [("A", -0.1), ("B", -2.7), ("C", -3.6)]]
TEAMS = ("cards", "payments", "other")


def team_answer(team: str, probability: float) -> dict[str, object]:
    probabilities = dict.fromkeys(TEAMS, (1 - probability) / 2) | {team: probability}
    return {"type": "choice", "choice": team, "confidence": probability, "probabilities": probabilities}


REPLIES: dict[str, dict[str, Any]] = {
    "/v1/systemone": {"model": "mock", "answers": ANSWERS, "usage": {"input_tokens": 90, "output_tokens": 0}},
    "/one/v1/systemone": {
        "model": "mock",
        "answers": {"team": ANSWERS["team"]},
        "usage": {"input_tokens": 40, "output_tokens": 0},
    },
    "/unsure/v1/systemone": {
        "model": "mock",
        "answers": {"team": team_answer("cards", 0.4)},
        "usage": {"input_tokens": 40, "output_tokens": 0},
    },
    "/noul/v1/systemone": {
        "model": "mock",
        "answers": {"refund": ANSWERS["refund"]},
        "usage": {"input_tokens": 40, "output_tokens": 0},
    },
    "/v1/chat/completions": {
        "model": "mock",
        "choices": [
            {
                "message": {"content": "A"},
                "finish_reason": "length",
                "logprobs": {"content": [LETTERS[0] | {"top_logprobs": LETTERS}]},
            }
        ],
        "usage": {"prompt_tokens": 400, "completion_tokens": 1},
    },
}


@contextmanager
def nginx(rig: Rig, port: int, locations: str, upstreams: str = "") -> Iterator[subprocess.Popen[bytes]]:
    scratch = "".join(f"{kind}_temp_path .;" for kind in ("client_body", "proxy", "fastcgi", "uwsgi", "scgi"))
    config = rig.folder / f"nginx-{port}.conf"
    config.write_text(
        f"daemon off; master_process off; pid nginx-{port}.pid; events {{ worker_connections 2048; }}\n"
        f"http {{ access_log off; keepalive_requests 1000000000; default_type application/json; {scratch}\n"
        f"{upstreams}\nserver {{ listen 127.0.0.1:{port};\n{locations} }} }}\n"
    )
    with running(["nginx", "-p", rig.folder, "-e", "stderr", "-c", config], port) as process:
        yield process


@contextmanager
def mock(rig: Rig, port: int | None = None) -> Iterator[str]:
    """nginx, giving one fixed reply on each path."""
    port = port or free_port()
    locations = "".join(
        f"location = {path} {{ return 200 '{json.dumps(reply)}'; }}\n" for path, reply in REPLIES.items()
    )
    with nginx(rig, port, locations):
        yield f"http://127.0.0.1:{port}"


@contextmanager
def scripted(port: int, answer: Callable[[Any], object]) -> Iterator[str]:
    """A slower mock, whose reply depends on the request."""

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self) -> None:
            request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
            reply = json.dumps(answer(request)).encode()
            self.send_response_only(200)
            self.send_header("Content-Type", "application/json")
            self.send_header("Content-Length", str(len(reply)))
            self.end_headers()
            self.wfile.write(reply)

    class Server(ThreadingHTTPServer):
        # A fit opens many connections at once.
        request_queue_size = 128

    with Server(("127.0.0.1", port), Handler) as server:
        threading.Thread(target=server.serve_forever).start()
        try:
            yield f"http://127.0.0.1:{port}"
        finally:
            server.shutdown()


@contextmanager
def bare_proxy(rig: Rig, upstream: str) -> Iterator[tuple[str, subprocess.Popen[bytes]]]:
    """nginx in front of the mock, on kept connections. It reads nothing and records nothing."""
    port = free_port()
    pool = f"upstream mock {{ server {urlsplit(upstream).netloc}; keepalive 64; keepalive_requests 1000000000; }}"
    location = 'location / { proxy_pass http://mock; proxy_http_version 1.1; proxy_set_header Connection ""; }'
    with nginx(rig, port, location, pool) as process:
        yield f"http://127.0.0.1:{port}/v1/systemone", process


@contextmanager
def opa() -> Iterator[tuple[str, list[Request], subprocess.Popen[bytes]]]:
    """OPA only deciding, with no log. It is sent no text."""
    port = free_port()
    backends = [
        {"name": "minilm", "locality": "device", "in_process": True},
        {"name": "clinic", "locality": "clinic", "in_process": False},
        {"name": "jev", "locality": "hosted", "in_process": False},
    ]
    tenant = {"clinical": False, "destinations": ["clinic", "jev"]}
    requests = [
        ("none", {"input": {"tenant": tenant, "data_class": data_class, "tags": ["support"], "backends": backends}})
        for data_class in ("internal", "public", "personal", "phi")
    ]
    flags = ["--server", "--skip-version-check", "--log-level=error", f"--addr=127.0.0.1:{port}"]
    with running([CACHE / "opa/bin/opa", "run", *flags, HERE / "egress.rego"], port) as process:
        yield f"http://127.0.0.1:{port}/v1/data/egress/verdicts", requests, process


@contextmanager
def rlcd(rig: Rig, upstream: str) -> Iterator[tuple[str, subprocess.Popen[bytes]]]:
    """rlcd-gateway in front of the mock, with its start-up download off."""
    port, home = free_port(), rig.folder / "rlcd"
    home.mkdir()
    config = {
        "passthrough_base_url": upstream,
        "active_route": "bench",
        "routes": {"bench": {"base_url": upstream, "kind": "anthropic", "auth": "passthrough"}},
        "selector": {"base_url": upstream, "backend": "open-rlcd-local", "model": "jev-latest"},
        "sections": {"resilience": {"openrouter_catalog": False}},
        "log_bodies": False,
    }
    (home / "config.json").write_text(json.dumps(config))
    binary = next(CACHE.glob("python/lib/*/site-packages/rlcd_gateway/bin/rlcd-gateway"))
    with running(
        [binary, "serve", "-listen", f"127.0.0.1:{port}"], port, env={"HOME": home, "RLCD_GATEWAY_HOME": home}
    ) as process:
        yield f"http://127.0.0.1:{port}/v1/systemone", process


def python_encoder(model: Path) -> Callable[[Sequence[str]], float]:
    """Gives texts a second for onnxruntime on every core, offline: length-sorted batches of 32, tokenised, pooled."""
    import numpy as np
    import onnxruntime
    from tokenizers import Tokenizer

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = len(os.sched_getaffinity(0))
    session = onnxruntime.InferenceSession(model / "model.onnx", options)
    tokenizer = Tokenizer.from_file(str(model / "tokenizer.json"))
    tokenizer.enable_padding()
    tokenizer.no_truncation()

    def rate(texts: Sequence[str]) -> float:
        ordered = sorted(texts, key=len)
        started = time.perf_counter()
        for start in range(0, len(ordered), 32):
            batch = tokenizer.encode_batch(ordered[start : start + 32])
            ids, mask = np.array([one.ids for one in batch]), np.array([one.attention_mask for one in batch])
            states = session.run(
                None, {"input_ids": ids, "attention_mask": mask, "token_type_ids": np.zeros_like(ids)}
            )[0]
            np.einsum("bt,btw->bw", mask.astype(np.float32), states)
        return len(ordered) / (time.perf_counter() - started)

    return rate


def presidio_milliseconds(sets: Sequence[Sequence[str]]) -> list[float]:
    """The mean time a message for each set, with spaCy's en_core_web_lg."""
    import tldextract
    from presidio_analyzer import AnalyzerEngine
    from presidio_analyzer.nlp_engine import SpacyNlpEngine

    # Its e-mail check would otherwise fetch a list of domains.
    tldextract.extract = tldextract.TLDExtract(suffix_list_urls=(), cache_dir=None)
    model = next(CACHE.glob("spacy/**/en_core_web_lg/en_core_web_lg-*"))
    analyzer = AnalyzerEngine(nlp_engine=SpacyNlpEngine(models=[{"lang_code": "en", "model_name": str(model)}]))
    analyzer.analyze("Warm up with ana@example.org.", "en")
    means = []
    for texts in sets:
        started = time.perf_counter()
        for text in texts:
            analyzer.analyze(text, "en")
        means.append((time.perf_counter() - started) / len(texts) * 1000)
    return means
