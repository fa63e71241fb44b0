// One developer's machine and team: a home folder, a checkout with instructions, and an org with a memory for each moment.

import assert from "node:assert/strict";
import { execFile, execFileSync } from "node:child_process";
import { mkdirSync, writeFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { promisify } from "node:util";

const RUN_TIMEOUT_MS = 180_000;

export const INSTRUCTION = "Name every branch after a seabird.";
export const PROMPT = "How are invoice totals rounded to whole cents?";
export const READ_FILE = "src/retry.txt";
export const EDITED_FILE = "src/ledger.txt";
export const FAILING_COMMAND = "sh migrate.sh";

const MEMORIES = {
  start: { content: "Never push to main.", pinned: true },
  prompt: { content: "Invoice totals are rounded to whole cents, half to even." },
  read: { content: "The pause between attempts is the bank's demand.", anchors: [READ_FILE] },
  edit: { content: "Auditors want this list in the order of arrival.", anchors: [EDITED_FILE] },
  failure: { content: "`no such table: stock_levels` means that you must run make seed.", kind: "gotcha" },
};


export type Moment = keyof typeof MEMORIES;

export function write(path: string, content: string | object): void {
  mkdirSync(dirname(path), { recursive: true });
  writeFileSync(path, typeof content === "string" ? content : JSON.stringify(content));
}

export class Workplace {
  readonly home: string;
  readonly checkout: string;
  /** All that a program gets. Nothing of the real user's is passed on. */
  readonly env: Record<string, string>;
  readonly #url: string | undefined;
  readonly #key: string | undefined;

  /** With no `url`, it has no server and no org. */
  constructor(url: string | undefined, folder: string, org: string) {
    this.home = join(folder, "home");
    this.checkout = join(folder, "shop");
    this.#url = url;
    const temporary = join(folder, "tmp");
    for (const path of [this.home, this.checkout, temporary]) mkdirSync(path, { recursive: true });
    this.env = { PATH: process.env.PATH ?? "", HOME: this.home, TMPDIR: temporary };
    if (!url) return;
    const created = execFileSync("teamlore", ["admin", "org", "create", org, "--json"], { encoding: "utf8", stdio: "pipe" });
    this.#key = JSON.parse(created).key;
    Object.assign(this.env, { TEAMLORE_URL: url, TEAMLORE_TOKEN: this.#key });
  }

  /** Runs a program in the checkout, and returns all that it printed. */
  async run(program: string, ...args: string[]): Promise<string> {
    const running = promisify(execFile)(program, args, { cwd: this.checkout, env: this.env, timeout: RUN_TIMEOUT_MS });
    running.child.stdin?.end();
    const { stdout, stderr } = await running;
    return stdout + stderr;
  }

  async #call<Reply>(path: string, body?: object): Promise<Reply> {
    const response = await fetch(new URL(path, this.#url), {
      method: body ? "POST" : "GET",
      headers: { Authorization: `Bearer ${this.#key}`, "Content-Type": "application/json" },
      body: JSON.stringify(body),
    });
    const text = await response.text();
    assert(response.ok, `${path}: ${response.status} ${text}`);
    return JSON.parse(text);
  }

  async makeCheckout(instructionFile: string): Promise<void> {
    const files = {
      [instructionFile]: `${INSTRUCTION}\n`,
      [READ_FILE]: "pause = 30\n",
      [EDITED_FILE]: "old\n",
      "migrate.sh": "echo 'Error: no such table: stock_levels' >&2\nexit 1\n",
    };
    for (const [name, text] of Object.entries(files)) write(join(this.checkout, name), text);
    write(join(this.home, ".gitconfig"), "[user]\nname = Ada\nemail = ada@example.com\n");
    await this.run("git", "init", "--initial-branch=main");
    await this.run("git", "remote", "add", "origin", "https://example.com/acme/shop.git");
    await this.run("git", "add", ".");
    await this.run("git", "commit", "--message=Start");
  }

  /** Returns the id of each moment's memory. */
  async storeMemories(): Promise<Record<Moment, string>> {
    const confirmed = async (memory: object) => {
      const { id } = await this.#call<{ id: string }>("/v1/memories", { ...memory, project: "example.com/acme/shop" });
      await this.run("teamlore", "review", "confirm", id);
      return id;
    };
    
    const ids: Record<string, string> = {};
    for (const [moment, memory] of Object.entries(MEMORIES)) ids[moment] = await confirmed(memory);
    return ids as Record<Moment, string>;
  }

  async drafts(): Promise<{ content: string; project: string }[]> {
    return (await this.#call<{ items: { content: string; project: string }[] }>("/v1/memories?status=draft")).items;
  }
}
