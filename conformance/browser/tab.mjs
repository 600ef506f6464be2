// Chromium, and what every test of a page needs.
import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { chromium } from "playwright-core";

const executablePath = execFileSync("sh", ["-c", "command -v chromium"], { encoding: "utf8" }).trim();
export const browser = await chromium.launch({ executablePath });

/** Runs `use` in a tab of its own. A script error, a breach of the policy or an outside request fails it. */
export async function inTabAt(url, use, options = {}) {
  const [page, faults] = [await browser.newPage(options), []];
  page.setDefaultTimeout(120_000);
  page.on("pageerror", (error) => faults.push(error.message));
  page.on(
    "console",
    (message) => /Content Security Policy|Trusted/.test(message.text()) && faults.push(message.text()),
  );
  page.on("request", (request) => request.url().startsWith(url) || faults.push(request.url()));
  await use(page);
  assert.deepEqual(faults, []);
  await page.close();
}

export const sees = (place, text) => place.getByText(text).first().waitFor();
export const button = (place, name) => place.getByRole("button", { name });
