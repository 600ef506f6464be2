// The labelling page in Chromium. `tests/blackbox/labelling.rs` starts it and runs this.
// With SCREENSHOTS set to a folder, it also saves pictures there.
import assert from "node:assert/strict";
import { readFileSync } from "node:fs";
import { join } from "node:path";
import { browser, button, inTabAt, sees } from "./tab.mjs";

const { link, many, markup, rows } = JSON.parse(readFileSync(process.argv[2]));
const examples = rows.trim().split("\n").map((line) => JSON.parse(line));
const keyFor = (text) => `${["billing", "tech", "fraud"].indexOf(examples.find((row) => row.state.trim() === text).label) + 1}`;
const message = (page) => page.locator(".message").textContent();
const isUrgent = (page) => button(page, "A person has seen to it").isVisible();

/** Does something that saves, and waits for the next message. */
async function saving(page, act) {
  await Promise.all([page.waitForResponse(/api\/(label|skip|seen|undo)/), act()]);
  await page.locator("[aria-busy]").waitFor({ state: "detached" });
}

async function seeToUrgent(page) {
  while (await isUrgent(page)) await saving(page, () => button(page, "A person has seen to it").click());
}

async function press(page, key) {
  await saving(page, () => page.keyboard.press(key));
  await seeToUrgent(page);
}

async function fitsEveryWidth(page, name) {
  for (const width of [360, 1280]) {
    await page.setViewportSize({ width, height: 760 });
    assert.equal(await page.evaluate(() => document.documentElement.scrollWidth), width);
    if (process.env.SCREENSHOTS) await page.screenshot({ path: join(process.env.SCREENSHOTS, `${name}-${width}.png`), fullPage: true });
  }
}

await inTabAt(new URL(link).origin, async (page) => {
  await page.goto(link.split("#")[0]);
  await sees(page, "open the whole link");
  await page.goto(link);
  await sees(page, "Needs a person now");
  assert.ok(!page.url().includes("token"));
  await page.keyboard.press("1");
  await page.keyboard.press("Enter");
  assert.ok((await message(page)).startsWith(markup));
  await fitsEveryWidth(page, "urgent");
  await button(page, "Put these aside for now").click();
  await sees(page, "still need a person");
  await button(page, "Show them").click();
  await sees(page, "may be an emergency");
  await seeToUrgent(page);

  await sees(page, "Suggested: press Enter");
  await fitsEveryWidth(page, "picked");
  const first = await message(page);
  await press(page, "Enter");
  await sees(page, "so nothing is suggested");
  assert.equal(await page.locator(".choice.default").count(), 0);
  const second = await message(page);
  await press(page, "ArrowRight");
  await page.reload();
  await sees(page, "Skipped");
  for (const [key, text] of [["ArrowLeft", second], ["Control+z", first]]) {
    await press(page, key);
    assert.equal(await message(page), text);
  }

  for (let count = 0; count < 60; count++) await press(page, keyFor(await message(page)));
  await sees(page, "From a fit on 60 labels");
  await sees(page, "short of random labels");
  await fitsEveryWidth(page, "meter");
  await button(page, "Finish and fit").click();
  await sees(page, "not yet enough to act");
  await button(page, "Fit now").click();
  await sees(page, "The calibration is written");
  await fitsEveryWidth(page, "finished");
});

await inTabAt(new URL(many).origin, async (page) => {
  await page.goto(many);
  await page.getByPlaceholder("Type to filter").waitFor();
  await fitsEveryWidth(page, "many");
  await page.keyboard.type("refu");
  assert.equal(await page.locator(".choice").count(), 1);
  await page.keyboard.press("Enter");
  await sees(page, "topic: refund");
  await page.keyboard.press("2");
  await press(page, "y");
  await page.keyboard.press("-");
  await press(page, "n");
  await sees(page, "Nothing is left to label");
});

await browser.close();
