"""Calibrated decisions on MiniLM, beside Python running the same int8 file offline."""

import json
import re
import statistics

import peers
from deployment import ASSETS, Deployment
from rig import WARM_UP_SECONDS, Load, Rig, Target, expect, resident_mib, show
from scale import start_to_ready
from targets import Texts

# Up to twelve words, with no inner punctuation and no common conjunction.
ONE_CLAUSE = re.compile(r"(?!.*\b(and|but|or|so|because)\b)([\w']+ ){0,11}[\w']+[.?!]?", re.IGNORECASE)


def embedded(rig: Rig, texts: Texts) -> None:
    site = Deployment.with_minilm(rig)
    keys = site.tenants(1)
    labels = site.classifier("intent", "minilm", texts.train)
    site.time(f"`calibrate fit`, {len(texts.train):,} rows", "calibrate", "fit", "intent", labels)
    site.run("bundle", "sign")
    show("Start to ready, with the model", start_to_ready(rig, site))
    python_rate = peers.python_encoder(next(ASSETS.glob("models/minilm-*")))

    with site.serve() as (base, gateway):
        url = f"{base}/v1/decide"
        requests = texts.decide(keys, "intent")
        short = [(key, body) for key, body in requests if ONE_CLAUSE.fullmatch(body["state"])]
        expect(url, requests[0], '"set":')
        every_text = Target(url, requests, 64, gateway)
        rig.trial(every_text, WARM_UP_SECONDS)
        python_rate(texts.states()[:64])
        theirs, ours = [], []
        for _ in range(rig.trials):
            theirs.append(python_rate(texts.states()))
            ours.append(rig.trial(every_text, rig.seconds))
        peer, load = statistics.median(theirs), Load.median(ours)
        show("Python onnxruntime, int8, offline", f"{peer:,.0f} texts/s")
        show("Decigate, calibrated MiniLM, 64 connections", load)
        show("Against Python", f"{load.rate / peer:.2f}× the rate")

        only_short, alone = rig.in_turns([Target(url, short, 64, gateway), Target(url, requests, 1, gateway)])
        show(f"Only the {len(short) / len(requests):.0%} of texts that are one short sentence", only_short)
        show("Every text, 1 connection", alone)
        show("Decigate, memory with the model", f"{resident_mib(gateway):.0f} MiB")

    found = json.loads(site.run("eval", "intent", site.rows("test.jsonl", texts.test), "--json"))["questions"]["intent"]
    show("Accuracy on the test texts", f"{found['accuracy']['share']:.2%}")
    show("Test texts that act", f"{found['automation']['share']:.2%}")


PARTS = {"embedded": embedded}
