// Usage: check.ts URL SCRATCH_FOLDER
// Takes each agent through one session after `teamlore init`, and checks what its model was sent at each moment.

import assert from "node:assert/strict";
import { readFileSync, realpathSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";

import { AGENTS, type Agent } from "./agents.ts";
import { type Reply, serveModel } from "./model.ts";
import { EDITED_FILE, FAILING_COMMAND, INSTRUCTION, PROMPT, READ_FILE, Workplace } from "./workplace.ts";

const SUBTASK = "Count the folders.";
const SUMMARY = "The summary of the work so far.";
/** OpenCode 2 refuses a summary that has none of its headings. */
const SUMMARY_HEADINGS = "## Objective";
const LESSON = "The courier's sandbox forgets its parcels at midnight.";
const RULES = "MCP server holds what this team has learned";
const REMINDER = "Before you stop";
/** Enough to fill any of the agents' contexts. */
const FULL = 990_000;

/** A reply, and a name for the request that follows it. */
type Step = [name: string, content: Reply["content"], tokens?: number];

function stepsFor(agent: Agent, checkout: string): Step[] {
  const read = agent.read(join(checkout, READ_FILE));
  const delegation = (agent.delegate?.(SUBTASK) ?? []).map((call): Step => ["delegation", call]);
  return [
    ...delegation,
    ["read", read],
    ["second read", read],
    ["edit", agent.edit(join(checkout, EDITED_FILE))],
    ["failure", agent.shell(FAILING_COMMAND)],
    ["stop", "Done."],
    ["remember", agent.remember(LESSON)],
  ];
}

function compactionSteps(agent: Agent, checkout: string): Step[] {
  return [
    ["filling", agent.shell("echo filling"), FULL],
    ["compaction", agent.shell("echo compacted")],
    ["read after compaction", agent.read(join(checkout, READ_FILE))],
  ];
}

/** Runs the session. Returns the requests by the name of the step that they follow, and what the agent printed. */
async function play(agent: Agent, place: Workplace, steps: Step[]): Promise<{ sent: Map<string, string>; output: string }> {
  const sent = new Map<string, string>();
  let previous = "start";
  let finish = () => {};
  const finished = new Promise<void>((resolve) => {
    finish = resolve;
  });
  const { url, server } = await serveModel((request) => {
    if (request.includes(SUBTASK) && !request.includes(PROMPT) && !sent.has("subagent")) {
      sent.set("subagent", request);
      return { content: "There is one.", tokens: 1 };
    }
    if (previous === "filling" && !request.includes(SUMMARY)) return { content: `${SUMMARY_HEADINGS}\n${SUMMARY}`, tokens: 1 };
    sent.set(previous, request);
    const step = steps.shift();
    if (!step) finish();
    const [name, content, tokens = 1] = step ?? ["end", "Done."];
    previous = name;
    return { content, tokens };
  });
  try {
    return { sent, output: await agent.run({ place, modelUrl: url, prompt: PROMPT, finished }) };
  } finally {
    server.close();
    server.closeAllConnections();
  }
}

/** Returns the last messages of a request, to show when a check fails. */
function lastMessages(request: string): string {
  const { messages, input, contents } = JSON.parse(request);
  return JSON.stringify((messages ?? input ?? contents).slice(-2)).slice(-2_000);
}

const [url, scratch] = process.argv.slice(2);
assert(url && scratch, "usage: check.ts URL SCRATCH_FOLDER");

for (const name of process.env.AGENTS?.split(" ") ?? Object.keys(AGENTS)) {
  await test(name, async (context) => {
    const agent = AGENTS[name];
    assert(agent, `${name} is none of: ${Object.keys(AGENTS).join(", ")}`);
    const place = new Workplace(url, join(realpathSync(scratch), name), name);
    await place.makeCheckout(agent.instructionFile);
    const ids = await place.storeMemories();
    // A team's agents share its files, so what `init` writes for one must not hide anything from another.
    await place.run("teamlore", "init", "--ide", Object.values(AGENTS).map(({ ide }) => ide).join(","));

    const steps = stepsFor(agent, place.checkout);
    if (agent.reportsCompaction) steps.push(...compactionSteps(agent, place.checkout));
    const { sent, output } = await play(agent, place, steps);
    const after = (step: string) => sent.get(step) ?? assert.fail(`No request followed "${step}". The agent printed:\n${output}`);
    const holds = (step: string, text: string) =>
      assert(after(step).includes(text), `After "${step}", "${text}" is not in …${lastMessages(after(step))}`);
    /** Checks that `text` came in answer to `step`, and not before. */
    const arrivesAt = (step: string, text: string) => {
      holds(step, text);
      assert.equal([...sent].find(([, request]) => request.includes(text))?.[0], step);
    };

    await context.test("loads the repository's instructions, and the rules block", () => {
      holds("start", INSTRUCTION);
      holds("start", RULES);
    });
    await context.test("is briefed at the start", () => holds("start", ids.start));
    await context.test("is told what matches the prompt", () => holds("start", ids.prompt));
    if (agent.delegate) {
      await context.test("has its subagent briefed, with nothing about the prompt", () => {
        holds("subagent", ids.start);
        assert(!after("subagent").includes(ids.prompt));
      });
    }
    await context.test("is told of a file that it reads", () => arrivesAt("read", ids.read));
    await context.test("is told of a file that it edits", () => {
      assert.equal(readFileSync(join(place.checkout, EDITED_FILE), "utf8"), "new\n");
      arrivesAt("edit", ids.edit);
    });
    await context.test("is told the fix for a failed command", () => arrivesAt("failure", ids.failure));
    await context.test("is reminded once before it stops", () => {
      arrivesAt("stop", REMINDER);
      assert(!sent.has("end"), "it was kept going a second time");
    });
    await context.test("is told nothing twice", () => {
      for (const [moment, id] of Object.entries(ids)) assert.equal(after("stop").split(id).length - 1, 1, moment);
    });
    await context.test("remembers unattended, in the checkout's project", async () => {
      const drafts = (await place.drafts()).map(({ content, project }) => ({ content, project }));
      assert.deepEqual(drafts, [{ content: LESSON, project: "shop" }], lastMessages(after("remember")));
    });
    if (agent.reportsCompaction) {
      await context.test("is told again after a compaction", () => {
        holds("compaction", SUMMARY);
        holds("compaction", ids.start);
        // OpenCode 2 keeps the last turns beside its summary.
        const times = (step: string) => after(step).split(ids.read).length - 1;
        assert.equal(times("read after compaction"), times("compaction") + 1);
      });
    }
  });
}

if (process.env.AGENTS?.includes("claude-code") ?? true) {
  await test("claude-code with no server stores a memory, and a second clone's agent is told it at the file", async () => {
    const agent = AGENTS["claude-code"];
    assert(agent);
    const first = new Workplace(undefined, join(realpathSync(scratch), "first"), "");
    await first.makeCheckout(agent.instructionFile);
    await first.run("teamlore", "init", "--no-server", "--ide", "claude-code");
    const remember = { name: "mcp__teamlore__remember", input: { content: LESSON, anchors: [`${READ_FILE}:1`] } };
    const { sent: stored, output } = await play(agent, first, [["remember", remember]]);
    assert.match(stored.get("remember") ?? output, /Wrote \.teamlore\/memory\/the-couriers-sandbox/);
    await first.run("git", "add", ".");
    await first.run("git", "commit", "--message=Remember");

    const second = new Workplace(undefined, join(realpathSync(scratch), "second"), "");
    await second.run("git", "clone", first.checkout, ".");
    const { sent } = await play(agent, second, [["read", agent.read(join(second.checkout, READ_FILE))]]);
    assert.equal([...sent].find(([, request]) => request.includes(LESSON))?.[0], "read");
  });
}
