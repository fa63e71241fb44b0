// Usage: console-trust.ts BINARY
// With a fast server and a slow one: the console acts only on what was seen, loses no work, and says what is so.

import assert from "node:assert/strict";

import { PASSWORD, type Visit, inNewOrg, settle } from "./console-org.ts";

type Items<T> = { items: T[] };

const said = ({ page }: Visit, text: string | RegExp) => page.getByRole("status").getByText(text).waitFor();

async function repeatsDoNothing(visit: Visit) {
  const { page, base, api, asOwner } = visit;
  for (const content of ["Apples are stored cold.", "Builds run on Mondays.", "Cron uses UTC."]) await api("memories", { content });
  const confirmed = async () => (await api<Items<object>>("memories?status=confirmed")).items.length;
  await page.goto(`${base}/review`);
  for (const [times, gap] of [[1, 80], [2, 250]] as const) {
    await page.keyboard.press("c");
    await page.waitForTimeout(gap);
    await page.keyboard.press("c");
    await page.waitForTimeout(1200);
    assert.equal(await confirmed(), times);
  }

  await page.setViewportSize({ width: 390, height: 500 });
  const notice = page.locator("#notice p");
  await notice.click();
  await notice.waitFor({ state: "detached" });
  await page.setViewportSize({ width: 1280, height: 800 });
  assert.equal(await confirmed(), 2);

  for (const name of ["first", "second"]) await asOwner("keys", { name });
  await page.goto(new URL("/account", base).href);
  const button = await page.getByRole("button", { name: "Revoke second" }).boundingBox();
  assert(button);
  for (let click = 0; click < 2; click++) {
    await page.mouse.click(button.x + 5, button.y + 5);
    await page.waitForTimeout(150);
  }
  await said(visit, "Revoked.");
  await settle(page);
  assert.deepEqual(visit.questions, ["Revoke “second”? It stops working at once."]);
}

async function pickersKeepTheirChoice(visit: Visit) {
  const { page, base, asOwner } = visit;
  for (let number = 10; number < 25; number++) {
    await asOwner("projects", { slug: `shop-${number}`, restricted: true });
    await asOwner("members", { name: `Person ${number}`, role: "member" });
  }
  await page.goto(`${base}/projects/shop-10`);
  const find = (list: string) => page.locator(`[name=${list}] + input`);
  await find("add_members").fill("Nobody");
  await page.keyboard.press("Enter");
  await settle(page);
  assert.deepEqual((await asOwner<{ members: string[] }>("projects/shop-10")).members, []);

  // What is typed into one form outlives the sending of another.
  await page.getByLabel("Description").fill("The old shop");
  await find("add_members").fill("Person 17");
  await page.keyboard.press("Enter");
  await page.getByRole("cell", { name: "Person 17" }).waitFor();
  await page.getByText("Not saved yet.").waitFor();
  assert.equal(await page.getByLabel("Description").inputValue(), "The old shop");

  // A member who is removed no longer stands in the way of a merge.
  const [member] = (await asOwner<{ members: string[] }>("projects/shop-10")).members;
  await asOwner(`members/${member}`, undefined, "DELETE");
  await find("into").fill("shop-21");
  await find("into").fill("");
  await page.getByRole("button", { name: "Merge", exact: true }).click();
  await said(visit, "Merged into shop-21.");
  assert.equal(visit.questions.at(-1), "Merge “shop-10” into “shop-21”? This cannot be undone.");
  assert.equal(await page.locator("#sections option", { hasText: "shop-10" }).count(), 0);
}

async function clashesShowTheirChange(visit: Visit) {
  const { page, base, api } = visit;
  const plan = await api("plans", { title: "Move", tasks: [{ title: "Pack" }] });
  const [task] = (await api<Items<{ id: string; version: number }>>(`tasks?plan=${plan.id}`)).items;
  assert(task);
  await page.goto(`${base}/tasks/${task.id}`);
  await page.locator("summary", { hasText: "Edit" }).click();
  await page.getByLabel("Description").fill("Use the small boxes.");
  await api(`tasks/${task.id}`, { version: task.version, title: "Pack the books" }, "PATCH");
  await page.keyboard.press("Control+Enter");
  await page.locator(".diff .added", { hasText: "Pack the books" }).waitFor();
  await page.keyboard.type(" Or bags.");
  await page.keyboard.press("Control+Enter");
  await said(visit, "Saved.");
  const saved = await api<{ title: string; description: string }>(`tasks/${task.id}`);
  assert.equal(saved.title, "Pack the books");
  assert.match(saved.description, /small boxes.*Or bags|Or bags.*small boxes/);

  const { id } = await api("memories", { content: "Deploys are on Tuesdays." });
  await page.goto(`${base}/review`);
  const card = page.locator(`#${id}`);
  await card.locator("summary", { hasText: "Edit" }).click();
  await card.getByLabel("Text").fill("Deploys are on Thursdays.");
  await api(`memories/${id}`, { version: 1, content: "Deploys are on Fridays." }, "PATCH");
  await page.keyboard.press("Control+Enter");
  await page.getByRole("heading", { name: "Edit a memory" }).waitFor();
  await page.goBack();
  await card.getByText("Not saved yet.").waitFor();
  assert.equal(await card.getByLabel("Text").inputValue(), "Deploys are on Thursdays.");
  await card.getByRole("button", { name: "Discard" }).first().click();

  await card.locator("summary", { hasText: "Reject" }).click();
  await card.getByLabel("Why?").fill("A one-off.");
  await api(`memories/${id}`, { version: 2, content: "Deploys are on Sundays." }, "PATCH");
  await page.keyboard.press("Enter");
  await card.locator(".source", { hasText: "Sundays" }).waitFor();
  await page.keyboard.press("Enter");
  await said(visit, "Rejected. “Deploys are on Sundays.”");
}

async function pagesSayWhatIsSo(visit: Visit) {
  const { page, base, api, asOwner } = visit;
  const { id } = await api("memories", { content: "Fonts are hosted by us." });
  await asOwner(`memories/${id}/review`, { status: "confirmed", version: 1 });
  await api(`memories/${id}/feedback`, { vote: "wrong", note: "They are not." });
  await page.goto(`${base}/review?type=proposal`);
  await page.keyboard.press("r");
  await page.keyboard.press("Enter");
  await said(visit, "The objection is dismissed, and the memory stays.");

  await page.goto(`${base}/memories/${id}/edit`);
  await page.getByLabel("Needed when").fill("add a font, or change one");
  await page.getByLabel("Warns on").fill("fonts(");
  await page.getByRole("button", { name: "Save and confirm" }).click();
  await page.getByRole("alert").getByText("“Warns on a line that matches”").waitFor();
  await page.getByLabel("Warns on").fill("fonts[.]example");
  await settle(page);
  await page.getByRole("button", { name: "Save and confirm" }).click();
  await page.getByText("Needed when: add a font, or change one").waitFor();

  await page.goto(`${base}/briefing?task=fonts&max_tokens=2,000`);
  await page.getByText("left out").waitFor();

  // No event tells of a lapsed lease or an ended session.
  const plan = await api("plans", { title: "Paint", tasks: [{ title: "Sand" }] });
  await page.goto(`${base}/plans/${plan.id}`);
  await page.getByText("Live", { exact: true }).waitFor();
  await page.getByText("Edit the plan").click();
  await api("claims", { plan: plan.id, agent: "painter" });
  await page.getByText("painter").waitFor();
  assert(await page.getByLabel("Goal").isVisible());
  const cookies = await page.context().cookies();
  await page.context().clearCookies();
  await page.getByText("Stopped: your session has ended").waitFor();
  await page.context().addCookies(cookies);

  await page.goto(new URL("/account", base).href);
  await page.getByLabel("Current password").fill(PASSWORD);
  await page.getByLabel("New password").fill(`${PASSWORD} staple`);
  await page.keyboard.press("Enter");
  await said(visit, "Your password is changed.");
}

for (const delay of [0, 300]) {
  await inNewOrg(delay, async (visit) => {
    await repeatsDoNothing(visit);
    await pickersKeepTheirChoice(visit);
    await clashesShowTheirChange(visit);
    await pagesSayWhatIsSo(visit);
  });
}
console.log("The console acts on what was seen, keeps what was typed, and says what is so.");
