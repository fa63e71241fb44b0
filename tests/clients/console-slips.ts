// Usage: console-slips.ts BINARY
// Reviews over a slow connection, with the slips that people make, and then changes something on each other page.

import assert from "node:assert/strict";

import type { Page } from "playwright-core";

import { type Api, inNewOrg, settle } from "./console-org.ts";

const DELAY_MS = 300;
const DRAFTS = ["Apples are stored cold.", "Builds run on Mondays.", "Cron uses UTC.", "DNS records expire hourly.", "Emails go through a relay.", "Fonts are self-hosted.", "Graphs need a legend.", "Hotfixes skip staging.", "Invoices are numbered yearly.", "Journals rotate weekly."];

async function review(page: Page, base: string, api: Api) {
  const ids: string[] = [];
  for (const content of DRAFTS) ids.push((await api<{ id: string }>("memories", { content })).id);
  const statuses = async (expected: string) => {
    await page.locator(".item[inert]").first().waitFor({ state: "detached" });
    const memories = await Promise.all(ids.map((id) => api<{ status: string }>(`memories/${id}`)));
    assert.equal(memories.map((it) => it.status[0]).join(""), expected);
  };
  const press = async (...keys: string[]) => {
    for (const key of keys) await page.keyboard.press(key);
  };
  const current = (text: string) => page.locator(".item.current", { hasText: text }).waitFor();
  const said = (text: string) => page.getByRole("status").getByText(text).waitFor();
  await page.goto(`${base}/review`);

  // A doubled key decides once. A note typed while that is in flight goes to the next item, as text.
  await press("j", "c", "c", "r");
  await page.keyboard.type("incorrect, a race");
  await press("Enter");
  await said("Rejected. “Cron uses UTC.”");
  await statuses("dcrddddddd");
  assert.match(JSON.stringify(await api(`memories/${ids[2]}/history`)), /"note":"incorrect, a race"/);
  await press("u");
  await said("Undone.");
  await current("Cron");
  await statuses("dcdddddddd");

  // An undo that is pressed too early waits for its decision.
  await press("c", "u");
  await said("Undone.");
  await page.waitForTimeout(3 * DELAY_MS);
  await current("Cron");
  await statuses("dcdddddddd");

  // The cursor keeps its place after an edit, and after Open and Back.
  await press("e", "Control+a");
  await page.keyboard.type("Cron uses local time.");
  await press("Escape", "c");
  await page.getByRole("alert").getByText("Your edit is not saved").waitFor();
  await press("Control+Enter");
  await said("Saved and confirmed.");
  await current("DNS");
  await press("j", "o");
  await page.getByRole("heading", { name: "History" }).waitFor();
  await page.goBack();
  await current("Emails");
  await press("c");
  await said("Confirmed. “Emails");
  await statuses("dccdcddddd");

  // The second tap comes while the first is in flight, or just as the next card has taken its place.
  for (const [text, afterAnswer] of [["Fonts", false], ["Graphs", true]] as const) {
    await page.waitForTimeout(600);
    const button = page.locator(".item", { hasText: text }).getByRole("button", { name: "Confirm", exact: true });
    await button.click();
    if (afterAnswer) await said(`Confirmed. “${text}`);
    await page.locator(".item.current").getByRole("button", { name: "Confirm", exact: true }).click();
    await said(`Confirmed. “${text}`);
  }
  await statuses("dccdcccddd");

  // An objection that arrives after the page has loaded is not confirmed away.
  await api(`memories/${ids[7]}/feedback`, { vote: "wrong", note: "They never do." });
  await press("a", "Shift+C");
  await said("Confirmed 4 of 5.");
  await page.getByText("They never do.").waitFor();
  await statuses("cccccccdcc");
  await press("u");
  await said("Undone, for 4 memories");
  await statuses("dccdcccddd");
}

async function planWork(page: Page, base: string, api: Api) {
  await page.goto(`${base}/plans`);
  await page.getByLabel("Title").fill("Move the shop");
  await page.getByLabel("Tasks, one a line").fill("Pack, then label\nDrive");
  await page.getByRole("button", { name: "Create" }).click();
  await page.getByRole("heading", { name: "Move the shop" }).waitFor();
  await api("claims", { agent: "mover" });
  await page.locator(".item", { hasText: "Pack, then label" }).getByText("mover").waitFor();
  await page.getByRole("link", { name: "Drive" }).click();
  await page.getByText("Add dependencies").click();
  await page.getByLabel("Pack, then label").check();
  await page.getByRole("button", { name: "Add them" }).click();
  await page.getByRole("link", { name: "Pack, then label" }).waitFor();
  await page.getByRole("button", { name: "Let it wait" }).click();
  await page.getByText("The task is now waiting.").waitFor();
  await page.getByRole("link", { name: "Overview" }).click();
  await page.getByRole("link", { name: /1\s*stuck tasks/ }).click();
  await page.getByRole("link", { name: "Drive" }).waitFor();
}

async function editGraph(page: Page, base: string) {
  await page.goto(`${base}/graph`);
  for (const name of ["billing", "checkout"]) {
    await page.getByText("New entity").click();
    const form = page.locator("details[open]");
    await form.getByLabel("Name", { exact: true }).fill(name);
    await form.getByLabel("Type, such as").fill("service");
    await form.getByRole("button", { name: "Add it" }).click();
    await page.getByRole("heading", { name: `${name} service` }).waitFor();
  }
  await page.getByText("Add a relationship").click();
  await page.getByLabel("Relationship, such as").fill("depends on");
  await page.locator("[name=to]").selectOption({ label: "billing (service)" });
  await page.locator("details[open]").getByRole("button", { name: "Add it" }).click();
  await page.getByRole("group", { name: "Graph" }).getByText("depends on").waitFor({ state: "attached" });
  await page.locator(".spread").getByRole("button", { name: "Remove" }).click();
  await page.getByText("It has none.").waitFor();
}

async function mendProjectsAndFailures(page: Page, base: string, api: Api) {
  for (const slug of ["shop", "store"]) await api("projects", { slug });
  await api("failures", { project: "store", log: "error: the relay refused the mail" });
  await page.goto(`${base}/projects/store`);
  await page.getByLabel("Name", { exact: true }).fill("Not a name!");
  await page.getByRole("button", { name: "Save" }).click();
  await page.getByRole("alert").getByText("“Name”").waitFor();
  await page.getByLabel("Name", { exact: true }).fill("old-shop");
  await page.getByRole("button", { name: "Save" }).click();
  await page.getByRole("heading", { name: "old-shop" }).waitFor();
  await page.getByLabel("Into").selectOption({ label: "shop" });
  await page.getByRole("button", { name: "Merge", exact: true }).click();
  await page.getByRole("heading", { name: "shop", exact: true }).waitFor();

  await page.goto(`${base}/failures?query=relay`);
  await page.getByRole("link", { name: "the relay refused" }).click();
  await page.getByRole("button", { name: "Search" }).click();
  await page.locator(".spread", { hasText: "Emails" }).getByRole("button").click();
  await settle(page);
  await page.getByRole("button", { name: "Detach it" }).click();
  await page.getByText("The failure is unresolved again.").waitFor();
}

async function outliveTheSession(page: Page, base: string) {
  await page.goto(`${base}/memories/new`);
  await page.getByLabel("Text").fill("Typed at length.");
  const cookies = await page.context().cookies();
  await page.context().clearCookies();
  await page.getByRole("button", { name: "Save" }).click();
  await page.getByText("Your session has ended").waitFor();
  await page.context().addCookies(cookies);
  await page.getByRole("button", { name: "Save" }).click();
  await page.locator(".prose", { hasText: "Typed at length." }).waitFor();
}

await inNewOrg(DELAY_MS, async ({ page, base, api }) => {
  await review(page, base, api);
  await planWork(page, base, api);
  await editGraph(page, base);
  await mendProjectsAndFailures(page, base, api);
  await outliveTheSession(page, base);
});
console.log("No slip decided on the wrong draft, and each page finishes its job.");
