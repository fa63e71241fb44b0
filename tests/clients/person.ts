// A person who signs in and consents, as plain HTTP or in a real browser.

import assert from "node:assert/strict";

import { type Page, chromium } from "playwright-core";

import type { Team } from "./new-team.ts";

/** Takes an authorization URL, and returns the URL that the app is called back at. */
export type Consent = (url: URL) => Promise<URL>;

export function overHttp(team: Team): Consent {
  return async (url) => {
    const post = (target: URL, fields: Record<string, string>, cookie = "") =>
      fetch(target, {
        method: "POST",
        body: new URLSearchParams(fields),
        headers: { cookie },
        redirect: "manual",
      });
    const signedIn = await post(new URL("/sign-in", url), team.person);
    const cookie = signedIn.headers.getSetCookie()[0]?.split(";")[0];
    const allowed = await post(url, { decision: "allow", org: team.org }, cookie);
    const callback = allowed.headers.get("location");
    assert(callback, await allowed.text());
    return new URL(callback);
  };
}

export async function withPage<T>(use: (page: Page) => Promise<T>): Promise<T> {
  const executablePath = process.env.CHROMIUM;
  assert(executablePath, "CHROMIUM is not set");
  const browser = await chromium.launch({ executablePath });
  try {
    return await use(await browser.newPage());
  } finally {
    await browser.close();
  }
}

export function inChromium(team: Team, callback: string): Consent {
  return (url) =>
    withPage(async (page) => {
      await page.goto(url.href);
      await page.getByLabel("Email").fill(team.person.email);
      await page.getByLabel("Password").fill(team.person.password);
      await page.getByRole("button", { name: "Sign in" }).click();
      assert.equal(await page.getByLabel("review").isChecked(), false);
      await page.getByRole("button", { name: "Allow" }).click();
      await page.waitForURL(`${callback}*`);
      return new URL(page.url());
    });
}
