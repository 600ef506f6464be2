// Searching and exporting records, as the tenant `records`.
import assert from "node:assert/strict";
import { readFileSync, rmSync } from "node:fs";
import { basename, join } from "node:path";
import {
  PHONE,
  call,
  dir,
  given,
  keys,
  outOfSight,
  saved,
  signBundle,
  title,
  visit,
} from "./console_kit.mjs";
import { button, sees } from "./tab.mjs";

const KEY = keys.records;
const STATE = "Please refund my boxes";

const decide = (fields) => call(KEY, "/v1/decide", { spec: "unfitted", state: STATE, ...fields });
const rows = (page) => page.locator(".records tbody tr");
const dayAfter = (day, days) =>
  new Date(Date.parse(day) + days * 86_400_000).toISOString().slice(0, 10);
const dayOf = async ({ audit }) => (await call(KEY, `/v1/audit/${audit.id}`)).at.slice(0, 10);

async function search(page, fields) {
  for (const [name, value] of Object.entries(fields)) {
    const control = page.locator(`[name=${name}]`);
    await (name === "kind" ? control.selectOption(value) : control.fill(value));
  }
  await button(page, "Search").click();
  await page.locator("form.filters:not([aria-busy])").waitFor();
}

export const auditChecks = {
  async "Back returns to the same patient's list and place, and the id stays out of the address"() {
    for (let count = 0; count < 55; count++) await decide({ subject: "patient-7" });
    await decide({ subject: "patient-8" });
    await visit(KEY, "audit", async (page) => {
      const addresses = [];
      page.on("request", (request) => addresses.push(request.url()));
      await search(page, { subject: " patient-7 " });
      await button(page, "Show older").click();
      await sees(page, "55 records");
      const link = rows(page).nth(52).getByRole("link");
      await link.scrollIntoViewIfNeeded();
      const place = await page.evaluate(() => scrollY);
      assert.ok(place > 0);

      for (const goBack of [() => page.goBack(), () => button(page, "Back to the list").click()]) {
        await link.press("Enter");
        await title(page, "Decision no.");
        await goBack();
        await link.and(page.locator(":focus")).waitFor();
        assert.equal(await rows(page).count(), 55);
        assert.equal(await page.evaluate(() => scrollY), place);
        assert.equal(await page.getByLabel("Host's subject").inputValue(), " patient-7 ");
      }
      const stored = await page.evaluate(() =>
        JSON.stringify([history.state, sessionStorage, localStorage]),
      );
      assert.doesNotMatch([page.url(), stored, ...addresses].join(), /patient/);

      await page.reload();
      await sees(page, "This search named a subject or a ref");
      assert.equal(await rows(page).count(), 0);

      // This tenant has no devices, so the gateway's reply is given the count.
      await page.route("**/console/api/search", async (route) => {
        const found = await (await route.fetch()).json();
        await route.fulfill({ json: { ...found, devices_left_out: 2 } });
      });
      await search(page, { subject: "patient-8" });
      await sees(page, "Left out: the records of 2 devices.");
    });
  },

  async "labels are found by reviewer and by subject, and other searches give their cause"() {
    for (const [subject, key] of [
      ["patient-1", keys.rita],
      ["patient-2", KEY],
    ]) {
      const { audit } = await decide({ subject });
      await call(key, "/v1/labels", { decision: audit.id, label: true, idempotency_key: subject });
    }
    await visit(KEY, "audit", async (page) => {
      await search(page, { kind: "label" });
      assert.equal(await rows(page).count(), 2);
      await search(page, { caller: "rita" });
      assert.match(await rows(page).innerText(), /q: true.*rita/s);
      await search(page, { caller: "", subject: "patient-2" });
      assert.match(await rows(page).innerText(), /q: true.*all/s);
      await search(page, { caller: "app", subject: "" });
      await sees(page, "name the person who made them");
      await search(page, { kind: "access", caller: "", subject: "patient-2" });
      await sees(page.getByRole("alert"), "cannot be searched by “Host's subject”");
      await search(page, { kind: "decision", subject: "", from: "2030-02-01", to: "2030-01-01" });
      await sees(page.getByRole("alert"), "Swap the dates");
    });
  },

  async "a retired spec and a receipt's id can be asked for"() {
    const { audit } = await decide({ spec: "retired" });
    rmSync(join(dir, "bundle/specs/retired.json"));
    await signBundle();
    await visit(KEY, "audit", async (page) => {
      await search(page, { spec: "retired" });
      assert.match(await rows(page).innerText(), /retired/);
      for (const pasted of [` ${audit.id} `, `req_${audit.id}`, JSON.stringify(audit)]) {
        await page.getByLabel("Record or receipt id").fill(pasted);
        await page.keyboard.press("Enter");
        await title(page, "Decision no.");
        await sees(page.locator(".facts"), audit.id);
        await page.goBack();
      }
      await page.getByLabel("Record or receipt id").fill("records-9999-000000000000");
      await page.keyboard.press("Enter");
      await sees(page.getByRole("alert"), "no record with that id");
    });
  },

  async "a date with no time is the whole day"() {
    const today = await dayOf(await decide({ ref: "ticket-1" }));
    await visit(KEY, "audit", async (page) => {
      const [year, month, day] = today.split("-");
      for (const name of ["from", "to"])
        await page.locator(`[name=${name}]`).pressSequentially(month + day + year);
      await search(page, { ref: "ticket-1" });
      assert.equal(await rows(page).count(), 1);
      await search(page, { from: dayAfter(today, -1), to: dayAfter(today, -1) });
      await sees(page, "No record matches");
    });
  },

  async "an export has the searched days, in its content and its name"() {
    const reply = await decide({});
    const today = await dayOf(reply);
    await visit(KEY, "audit", async (page) => {
      for (const [from, to, holdsIt] of [
        [dayAfter(today, -1), today, true],
        [dayAfter(today, -3), dayAfter(today, -2), false],
      ]) {
        await search(page, { from, to });
        await button(page, "Export…").click();
        await page.getByLabel("Format").selectOption("csv");
        const file = await saved(page, button(page.getByRole("dialog"), "Export"));
        assert.equal(basename(file), `decigate-records-${from}-to-${to}.csv`);
        assert.equal(readFileSync(file, "utf8").includes(reply.audit.id), holdsIt);
        await page.keyboard.press("Escape");
      }
    });
  },

  async "rows name their questions, and show which samples still need a label"() {
    const [first] = [await decide({ spec: "sampled" }), await decide({ spec: "sampled" })];
    for (const [question, label] of [
      ["owed", true],
      ["team", "billing"],
    ]) {
      await call(KEY, "/v1/labels", {
        decision: first.audit.id,
        question,
        label,
        idempotency_key: question,
      });
    }
    await visit(KEY, "audit?spec=sampled", async (page) => {
      const [newer, older] = await rows(page).allInnerTexts();
      assert.match(newer, /Needs a label.*owed: true · team: shipping/s);
      assert.match(older, /Labelled/);
    });
  },

  async "a long spec id hides nothing on any page, at any width"() {
    const { audit } = await decide({ spec: given.longId });
    await visit(KEY, "specs", async (page) => {
      for (const address of [
        "audit",
        `audit/${audit.id}`,
        "specs",
        "policy",
        "overview",
        "queue",
        "try",
      ]) {
        await page.evaluate((address) => (location.hash = `#/${address}`), address);
        await page.locator(`nav a[aria-current][href="#/${address.split("/")[0]}"]`).waitFor();
        await page.locator("h1:focus").waitFor();
        for (const width of [1360, 1024, 768, 360]) {
          await page.setViewportSize({ width, height: 800 });
          assert.deepEqual(await outOfSight(page), [], `${address} at ${width}`);
        }
      }
    });
  },

  "on a phone a row's outcome is on the screen": () =>
    visit(
      KEY,
      "audit",
      async (page) => {
        const { x, width } = await rows(page).first().locator(".badge").first().boundingBox();
        assert.ok(x >= 0 && x + width <= PHONE.viewport.width);
      },
      PHONE,
    ),
};
