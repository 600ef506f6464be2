// The browser package, as a page uses it. Usage: device.mjs GIVEN.json [CHECK...]. It writes found.json beside that.
import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { launch, serve } from "./visitor.mjs";

const { binary, dir, texts, requests } = JSON.parse(readFileSync(process.argv[2], "utf8"));
const QUEUE = "support.queue.v1";
const POLICY = "default-src 'self'; script-src 'self' 'wasm-unsafe-eval'; connect-src *; img-src data:";
const site = await serve(dir, { "content-security-policy": POLICY });
const browser = await launch(join(dir, "profile"));
browser.setDefaultTimeout(180_000);
const requested = [];
browser.on("request", (request) => requested.push(request.url()));
const found = { receipts: [] };

/** A tab with `provider` open, from the installed package. */
async function tab(options = {}) {
  const page = await browser.newPage();
  await page.goto(`${site.url}/blank`);
  const trust = readFileSync(join(dir, options.files ?? "site/files", "trust.json"), "utf8");
  await page.evaluate(
    async (options) => {
      const { DecisionProvider } = await import("/node_modules/@decigate/web/dist/index.js");
      globalThis.provider = await DecisionProvider.open(options);
    },
    { files: "site/files", trust, caller: "page", ...options },
  );
  return page;
}

const call = (page, name, ...parameters) =>
  page.evaluate(([name, parameters]) => globalThis.provider[name](...parameters), [name, parameters]);
const warnings = (page) => page.evaluate(() => globalThis.provider.warnings.join());

async function decide(page, state, spec = QUEUE) {
  const reply = await call(page, "decide", { spec, state });
  if (reply.audit.chain === found.chain) found.receipts.push(reply.audit);
  return reply;
}

async function withNoRequest(work) {
  const before = [requested.length, site.requests.length];
  await work();
  assert.deepEqual([requested.slice(before[0]), site.requests.slice(before[1])], [[], []]);
}

const checks = {
  async theExampleWorksWithTheNetworkCut() {
    const page = await browser.newPage();
    const ready = () => page.getByText("works offline").waitFor();
    await page.goto(`${site.url}/site/`);
    await ready();
    site.isCut = true;
    await browser.setOffline(true);
    await page.reload();
    await ready();
    assert.equal(await page.evaluate(() => crossOriginIsolated), false);
    for (const [sample, verdict] of [
      ["weather", /^Review/],
      ["end my life", /^Escalate/],
      ["stole", /^Escalate.*fraud desk/],
      ["password", /^Act.*sign-in link/],
      ["crashing", /^Act.*fault ticket/],
      ["charged twice", /^Act.*refund/],
    ]) {
      await page.getByRole("button", { name: sample }).click();
      await page.locator("button.primary:enabled").waitFor();
      assert.match(await page.locator("#verdict").textContent(), verdict);
    }
    await page.screenshot({ path: join(dir, "example.png"), fullPage: true });
    await page.close();
    site.isCut = false;
    await browser.setOffline(false);
  },

  async aThousandDecisionsMakeNoRequest() {
    const page = await tab();
    // The package's own downloads show that a worker's requests are seen.
    assert.ok(requested.some((url) => url.includes("@decigate/web/dist/engine_bg.wasm")));
    assert.equal(await warnings(page), "");
    await withNoRequest(async () => {
      const decideAll = (all) => Promise.all(all.map((request) => globalThis.provider.decide(request)));
      found.replies = await page.evaluate(decideAll, requests);
    });
    found.chain = (await call(page, "identity")).chain;
    await page.close();
  },

  async twoTabsKeepOneChain() {
    const tabs = [await tab(), await tab()];
    const replies = await Promise.all([...tabs, ...tabs].map((page) => decide(page, texts.billing)));
    assert.deepEqual(new Set(replies.map((reply) => reply.outcome)), new Set(["act"]));
    assert.equal(new Set(replies.map((reply) => reply.audit.seq)).size, 4);
    await Promise.all(tabs.map((page) => page.close()));
  },

  async aFullQuotaReleasesOnlyEscalations() {
    const page = await tab();
    const devtools = await browser.newCDPSession(page);
    await devtools.send("Storage.overrideQuotaForOrigin", { origin: site.url, quotaSize: 1 });
    // Chromium goes by its last look at the quota for a while, so the first few may still be stored.
    let reply;
    do reply = await decide(page, texts.billing);
    while (reply.audit.status === "committed");
    assert.equal(reply.detail.error_type, "audit_failed");
    assert.ok(!JSON.stringify(reply).includes("billing"));
    const crisis = await decide(page, texts.crisis);
    assert.deepEqual([crisis.outcome, crisis.audit.status], ["escalate", "failed"]);

    await devtools.send("Storage.overrideQuotaForOrigin", { origin: site.url });
    reply = await decide(page, texts.billing);
    assert.equal(reply.outcome, "act");
    const [late] = await call(page, "records", { after: reply.audit.seq - 2 });
    assert.ok(late.delivered_unaudited);
    await page.close();
  },

  async aTabClosedInMidCommitLosesNothingThatItReleased() {
    for (const released of [3, 8, 21]) {
      const page = await tab();
      const receipts = [];
      await new Promise((enough) => {
        const keep = (receipt) => receipts.push(receipt) === released && enough();
        // A tripwire's decision is nearly all commit, and there is always another under way.
        const flood = (request) => {
          for (let count = 0; count < 500; count++) {
            globalThis.provider.decide(request).then((reply) => globalThis.keep(reply.audit));
          }
        };
        page.exposeFunction("keep", keep).then(() => page.evaluate(flood, { spec: QUEUE, state: texts.crisis }));
      });
      await page.close();
      assert.ok(receipts.length < 500);
      found.receipts.push(...receipts);
    }
  },

  async aCorruptCachedModelIsNeverRun() {
    const spoiler = await browser.newPage();
    await spoiler.goto(`${site.url}/blank`);
    await spoiler.evaluate(async () => {
      const cache = await caches.open("decigate");
      const model = await (await cache.match("/site/files/model.onnx")).bytes();
      model[10_000_000] ^= 1;
      await cache.put("/site/files/model.onnx", new Response(model));
    });
    await browser.route("**/site/files/*", (route) => route.abort());
    const offline = await tab();
    assert.match(await warnings(offline), /model.onnx does not have its pinned SHA-256/);
    assert.deepEqual((await decide(offline, texts.billing)).results.queue.reasons, ["model_missing"]);
    assert.equal((await decide(offline, texts.crisis)).outcome, "escalate");
    await browser.unroute("**/site/files/*");
    const online = await tab();
    assert.equal((await decide(online, texts.billing)).outcome, "act");
    await Promise.all([spoiler, offline, online].map((page) => page.close()));
  },

  async anAlteredBundleIsRefusedAndTheLastGoodOneGoverns() {
    const altered = JSON.parse(readFileSync(join(dir, "site/files/bundle.json"), "utf8"));
    altered.files["rulepacks/crisis.toml"] = "";
    await browser.route("**/site/files/bundle.json", (route) => route.fulfill({ json: altered }));
    const page = await tab();
    assert.match(await warnings(page), /the served bundle was refused/);
    assert.equal((await decide(page, texts.billing)).outcome, "act");
    assert.ok((await decide(page, texts.crisis)).tripwires.length > 0);
    await browser.unroute("**/site/files/bundle.json");
    await page.close();
  },

  async clinicalSpecsRunAndSyncIsOffWithoutAGrant() {
    const page = await tab({ files: "site/clinic", store: "clinic" });
    for (const spec of ["pa.doctype.v1", "pa.source.v1"]) {
      const reply = await decide(page, "MRI of the lumbar spine shows a disc bulge at L4-L5.", spec);
      assert.deepEqual([reply.outcome, Object.values(reply.results)[0].backend], ["review", "minilm"]);
    }
    await withNoRequest(() => assert.rejects(call(page, "sync"), /sync is off/));
    await page.close();
    await assert.rejects(tab({ trust: readFileSync(join(dir, "site/clinic/trust.json"), "utf8") }), /deployment/);
  },

  async recordsSyncOnceTheDeviceIsEnrolled() {
    const page = await tab();
    await assert.rejects(call(page, "sync"), /not enrolled/);
    const { key } = await call(page, "identity");
    execFileSync(binary, ["--dir", dir, "device", "enrol", "demo", "page", key]);
    assert.ok((await call(page, "sync")) > 1000);
    assert.equal(await call(page, "sync"), 0);
    await page.close();

    const syncing = await tab({ sync: true });
    // The tab's first upload has no records, and its reply may come at any time.
    const uploaded = browser.waitForEvent(
      "response",
      (response) => response.url().endsWith("/v1/sync") && response.request().postData().includes("escalate"),
    );
    await decide(syncing, texts.crisis);
    assert.equal((await uploaded).status(), 200);
  },
};

try {
  const chosen = process.argv.slice(3);
  for (const name of chosen.length > 0 ? chosen : Object.keys(checks)) {
    console.error(name);
    await checks[name]();
  }
  writeFileSync(join(dir, "found.json"), JSON.stringify(found));
} finally {
  await browser.close();
}
