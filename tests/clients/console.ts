// Usage: console.ts BINARY [SCREENSHOT_FOLDER]
// Uses the console in Chromium, on the demo org and an empty one, and checks every page with axe-core.

import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";

import axe from "axe-core";
import type { Page } from "playwright-core";

import { withPage } from "./person.ts";

const [binary, screenshots] = process.argv.slice(2);
assert(binary, "usage: console.ts BINARY [SCREENSHOT_FOLDER]");
const admin = (...words: string[]): { url: string; key: string } =>
  JSON.parse(execFileSync(binary, ["admin", ...words, "--json"], { encoding: "utf8" }));

const SECTIONS = ["review", "memories", "memories?query=slow+checkout", "memories/new", "briefing?task=deploy+checkout", "overview", "projects", "graph", "plans", "failures", "timeline", "usage", "usage?view=questions"];
const SETTINGS = ["settings", "settings/keys", "settings/trusts", "settings/policy", "settings/digest", "settings/server"];
const VIEWS = [
  ["light", 1280],
  ["dark", 390],
  ...(screenshots ? ([["dark", 1280], ["light", 390]] as const) : []),
] as const;

async function inspect(page: Page, name: string) {
  await page.evaluate(axe.source);
  for (const [colorScheme, width] of VIEWS) {
    await page.emulateMedia({ colorScheme });
    await page.setViewportSize({ width, height: 800 });
    const { violations } = await page.evaluate<axe.AxeResults>("axe.run({ preload: false })");
    const serious = violations.filter((it) => it.impact === "serious" || it.impact === "critical");
    assert.deepEqual(serious.map((it) => [name, it.id, it.nodes[0]?.html]), []);
    assert(await page.evaluate("document.documentElement.scrollWidth <= innerWidth"), `${name} is too wide`);
    const file = `${colorScheme}-${width}-${name.replace(/\W+/g, "-")}.png`;
    if (screenshots) await page.screenshot({ path: `${screenshots}/${file}`, fullPage: true });
  }
  await page.setViewportSize({ width: 1280, height: 800 });
}

async function inspectAll(page: Page, base: string, name: string) {
  for (const path of [...SECTIONS, ...SETTINGS]) {
    assert.equal((await page.goto(`${base}/${path}`))?.status(), 200, path);
    await inspect(page, `${name}-${path}`);
  }
}

async function inspectDetails(page: Page, base: string) {
  const trails = [
    ["memories", "Staging is reset", "A proposal to edit it"],
    ["memories", "Rolling back", "Edit"],
    ["memories", "Warm the price cache", "Show in the graph"],
    ["plans", "Move refunds", "Write refunds"],
    ["failures", "ConnectionRefusedError"],
    ["projects", "billing"],
  ];
  for (const [section, ...links] of trails) {
    await page.goto(`${base}/${section}`);
    for (const name of links) {
      await page.goto(new URL((await page.getByRole("link", { name }).first().getAttribute("href")) ?? "", base).href);
      await inspect(page, `demo-to-${name}`);
    }
  }
}

async function reviewByKeyboard(page: Page) {
  const press = async (...keys: string[]) => {
    for (const key of keys) await page.keyboard.press(key);
  };
  const current = (text: string) => page.locator(".item.current", { hasText: text }).waitFor();
  const goTo = async (text: string) => {
    const place = (await page.locator(".item").allTextContents()).findIndex((it) => it.includes(text));
    await press(...Array(5).fill("k"), ...Array(place).fill("j"));
    await current(text);
  };
  const said = (text: string) => page.getByRole("status").getByText(text).waitFor();

  await current("15 minutes");
  await press("1");
  await said("is kept, and supersedes");
  await current("const ATTEMPTS: u32 = 5");
  await press("e");
  await page.keyboard.press("Control+a");
  await page.keyboard.type("A failed card payment is retried five times, an hour apart.");
  await press("Control+Enter");
  await said("Saved, with its anchors mended.");
  await goTo("Sunday at 22:00");
  await press("c");
  await said("Approved");
  await goTo("Raising the Kafka");
  await press("r");
  await page.keyboard.type("It was a one-off.");
  await press("Enter");
  await said("Rejected.");
  await press("a", "Shift+C");
  await said("Confirmed 2 of 2.");
  await page.getByText("Nothing waits for review").waitFor();
}

async function searchAndEdit(page: Page) {
  await page.getByRole("link", { name: "Memories" }).click();
  await page.getByRole("searchbox").fill("when does a shopper's session end");
  await page.keyboard.press("Enter");
  await page.getByText(/Score .* meaning/).first().waitFor();
  assert.equal(await page.getByText("30 minutes").count(), 0);
  await page.getByRole("link", { name: "15 minutes" }).click();
  await page.getByRole("link", { name: "Edit" }).click();
  await page.getByLabel("Text").fill("It ends after **20 minutes**. <script>alert(1)</script> ![a](http://127.0.0.1:9/a.png)");
  await page.getByRole("button", { name: "Save and confirm" }).click();
  await page.locator(".prose strong", { hasText: "20 minutes" }).waitFor();
  assert.equal(await page.locator("main img, main script").count(), 0);
}

async function watchAnotherClient(page: Page, base: string) {
  await page.goto(`${base}/settings/keys`);
  await page.getByLabel("What it is for").fill("another agent");
  await page.getByRole("button", { name: "Make a key" }).click();
  const key = await page.getByText(/^tlk_/).textContent();
  await page.getByRole("link", { name: "Timeline" }).click();
  await page.getByText("Live", { exact: true }).waitFor();
  const content = "The warehouse closes at noon on Fridays.";
  await fetch(new URL("/v1/memories", base), { method: "POST", headers: { Authorization: `Bearer ${key}` }, body: JSON.stringify({ content }) });
  await page.getByRole("link", { name: content }).waitFor();
}

await withPage(async (page) => {
  const errors: string[] = [];
  page.on("console", (message) => message.type() === "error" && errors.push(message.text()));
  page.on("pageerror", (error) => errors.push(error.message));
  const [org, password] = [`demo-${Date.now()}`, "correct horse battery"];
  const { url } = admin("demo", org);
  const base = new URL(`/orgs/${org}`, url).href;

  await page.goto(url);
  await page.getByLabel("Email").fill(`${org}@example.com`);
  await page.getByLabel("New password").fill(password);
  await page.getByRole("button", { name: "Join" }).click();
  await page.getByRole("button", { name: "Sign out" }).click();
  await page.goto(`${base}/review`);
  await inspect(page, "sign-in");
  await page.getByLabel("Email").fill(`${org}@example.com`);
  await page.getByLabel("Password").fill(password);
  await page.keyboard.press("Enter");
  await page.waitForURL(`${base}/review`);

  await inspectAll(page, base, "demo");
  await inspectDetails(page, base);
  await page.goto(`${base}/review`);
  await reviewByKeyboard(page);
  await searchAndEdit(page);
  await watchAnotherClient(page, base);

  admin("org", "create", `empty-${org}`);
  await page.goto(admin("org", "link", `empty-${org}`).url);
  await page.getByRole("button", { name: "Join" }).click();
  await page.getByText("teamlore md import docs/adr").waitFor();
  await inspectAll(page, new URL(`/orgs/empty-${org}`, url).href, "empty");
  assert.deepEqual(errors, []);
});
console.log("The console works by keyboard, and axe-core finds nothing serious.");
