// A new org for a test of the console, with its admin signed in and an agent's key.

import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";

import type { Page } from "playwright-core";

import { withPage } from "./person.ts";

export const PASSWORD = "correct horse battery";

export type Api = <T = { id: string }>(path: string, body?: object, method?: string) => Promise<T>;

export interface Visit {
  page: Page;
  base: string;
  /** With an agent's key. */
  api: Api;
  /** With the owner's key. */
  asOwner: Api;
  /** What the page has asked, the latest last. Each question is answered with yes. */
  questions: string[];
}

/** Waits until a click or a key no longer counts as a repeat of the last. */
export const settle = (page: Page) => page.waitForTimeout(600);

function admin(...words: string[]): { url: string; key: string } {
  const [binary] = process.argv.slice(2);
  assert(binary, "the first argument is the binary");
  return JSON.parse(execFileSync(binary, ["admin", ...words, "--json"], { encoding: "utf8" }));
}

const withKey = (base: string, key: string | null): Api => async (path, body, method = body ? "POST" : "GET") => {
  const headers = { Authorization: `Bearer ${key}`, "Content-Type": "application/json" };
  const response = await fetch(new URL(`/v1/${path}`, base), { method, headers, body: body ? JSON.stringify(body) : null });
  assert(response.ok, await response.clone().text());
  return response.json();
};

async function agentKey(page: Page, base: string) {
  await page.goto(new URL("/account", base).href);
  await page.getByLabel("A key for an agent").fill("an agent");
  await page.getByRole("button", { name: "Make a key" }).click();
  const key = await page.getByText(/^tlk_/).textContent();
  await page.reload();
  assert.equal(await page.getByRole("button", { name: "Revoke an agent" }).count(), 1, "a reload made a second key");
  return key;
}

/** Each form that the page sends takes `delay` milliseconds longer. */
export const inNewOrg = (delay: number, use: (visit: Visit) => Promise<void>) =>
  withPage(async (page) => {
    const errors: string[] = [];
    const questions: string[] = [];
    page.setDefaultTimeout(15_000);
    page.on("pageerror", (error) => errors.push(error.message));
    page.on("dialog", (dialog) => {
      questions.push(dialog.message());
      return dialog.accept();
    });
    await page.route("**/*", (route) => setTimeout(() => route.continue().catch(() => {}), route.request().method() === "POST" ? delay : 0));
    const org = `slips-${Date.now()}`;
    const { key } = admin("org", "create", org);
    const { url } = admin("org", "link", org);
    const base = new URL(`/orgs/${org}`, url).href;

    await page.goto(url);
    await page.getByLabel("Email").fill(`${org}@example.com`);
    await page.getByLabel("New password").fill(PASSWORD);
    await page.getByRole("button", { name: "Join" }).dblclick();
    await page.waitForURL(`${base}/review`);
    await use({ page, base, api: withKey(base, await agentKey(page, base)), asOwner: withKey(base, key), questions });
    assert.deepEqual(errors, []);
  });
