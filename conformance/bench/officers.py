"""The commands of officers and auditors, as the records and the tenants grow."""

import json
from collections.abc import Callable

import peers
from deployment import Deployment
from rig import Rig, fetch, require
from targets import Texts

USUAL_DECISIONS = 10_000
USUAL_TENANTS = 100
POLICIES_OF_A_TENANT = 10
BATCH = 250
PATIENT = "patient-7"


def fill(base: str, key: str, states: list[str], batches: int) -> None:
    """After each batch about other people comes one decision about the patient."""
    for number in range(batches):
        batch = {"spec": "relay", "states": states, "subject": f"other-{number}"}
        results = json.loads(fetch(f"{base}/v1/decide/batch", key, batch))["results"]
        if any(result["audit"]["status"] != "committed" for result in results):
            raise RuntimeError("a batch was not recorded")
        fetch(f"{base}/v1/decide", key, {"spec": "relay", "state": "My card is late", "subject": PATIENT})


def records(rig: Rig, texts: Texts) -> None:
    with peers.mock(rig) as upstream:
        site = Deployment(rig)
        [key] = site.relay(upstream)
        site.run("bundle", "sign")
        filled = 0
        for batches in rig.sizes(USUAL_DECISIONS // BATCH):
            with site.serve() as (base, _):
                fill(base, key, texts.states()[:BATCH], batches - filled)
            filled = batches
            time_records(site, f"{batches * BATCH:,} decisions", batches)


def time_records(site: Deployment, size: str, of_patient: int) -> None:
    page, export, backup = (site.dir / f"{of_patient}.{ending}" for ending in ("html", "jsonl", "backup"))
    accounting = ["audit", "accounting", "--subject", PATIENT]
    site.time(f"`audit accounting`, {of_patient:,} of {size}", *accounting, "--html", page)
    listed = len(json.loads(site.run(*accounting, "--json"))["disclosures"])
    if listed != of_patient:
        raise RuntimeError(f"the accounting lists {listed} of {of_patient} disclosures")

    exporting = ["audit", "export", "--tenant", "t0", "--out", str(export)]
    site.time(f"`audit export --subject`, {of_patient:,} of {size}", *exporting, "--subject", PATIENT)
    require(export.read_text(), "disclosure")
    site.time(f"`audit export`, {size}", *exporting)
    site.time(f"`audit verify`, {size}", "audit", "verify", export)
    site.time(f"`backup`, {size}", "backup", "--out", backup, "--json", expected=['"records":'])


def bundles(rig: Rig, _: Texts) -> None:
    with peers.mock(rig) as upstream:
        for count in rig.sizes(USUAL_TENANTS):
            site = Deployment(rig)
            site.relay(upstream, tenants=0)
            site.declare_tenants(count, ["clinic"])
            site.policies(count, POLICIES_OF_A_TENANT)
            size = f"{count:,} tenants with {POLICIES_OF_A_TENANT} policies each"
            last = f"t{count - 1}"
            site.time(f"`bundle check`, {size}", "bundle", "check")
            site.time(f"`bundle diff`, {size}", "bundle", "diff", expected=["t0, t1"])
            site.time(f"`policy matrix`, {size}", "policy", "matrix", "--csv", expected=[last])


PARTS: dict[str, Callable[[Rig, Texts], None]] = {part.__name__: part for part in (records, bundles)}
