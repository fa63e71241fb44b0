// How each agent is pointed at the scripted model, what its user trusts once, and what it calls its tools.

import assert from "node:assert/strict";
import { spawn } from "node:child_process";
import { once } from "node:events";
import { appendFileSync } from "node:fs";
import { join } from "node:path";
import { createInterface } from "node:readline";
import { text } from "node:stream/consumers";

import type { ToolCall } from "./model.ts";
import { type Workplace, write } from "./workplace.ts";

export interface Session {
  place: Workplace;
  modelUrl: string;
  prompt: string;
  /** Settles when the script has given its last reply. */
  finished: Promise<void>;
}

export interface Agent {
  /** Its name in `teamlore init --ide`. */
  ide: string;
  /** Where the repository has its instructions before `init`: the file that `init` could most easily hide. */
  instructionFile: string;
  /** Whether a hook hears of a compaction that the agent chose itself. */
  reportsCompaction: boolean;
  /** The calls that start a subagent and wait for it, if a hook can brief one. */
  delegate?(task: string): ToolCall[];
  read(path: string): ToolCall;
  /** Replaces the line "old" with "new". */
  edit(path: string): ToolCall;
  shell(command: string): ToolCall;
  remember(content: string): ToolCall;
  /** Runs one session unattended, and returns what it printed. The options allow edits and commands, and say nothing of Teamlore. */
  run(session: Session): Promise<string>;
}

const claudeCode: Agent = {
  ide: "claude-code",
  instructionFile: "AGENTS.md",
  reportsCompaction: true,
  delegate: (prompt) => [
    { name: "Agent", input: { description: "Look", prompt, subagent_type: "general-purpose", run_in_background: false } },
  ],
  read: (file_path) => ({ name: "Read", input: { file_path } }),
  edit: (file_path) => ({ name: "Edit", input: { file_path, old_string: "old", new_string: "new" } }),
  shell: (command) => ({ name: "Bash", input: { command } }),
  remember: (content) => ({ name: "mcp__teamlore__remember", input: { content } }),
  run({ place, modelUrl, prompt }) {
    Object.assign(place.env, { ANTHROPIC_BASE_URL: modelUrl, ANTHROPIC_API_KEY: "none", CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC: "1" });
    write(join(place.home, ".claude.json"), { projects: { [place.checkout]: { hasTrustDialogAccepted: true } } });
    return place.run("claude", "--print", prompt, "--allowedTools", "Bash,Edit");
  },
};

/** Codex's model calls its tools from JavaScript. */
const codexTool = (name: string, input: object | string): ToolCall => ({
  namespace: "functions",
  name: "exec",
  input: `text(await tools.${name}(${JSON.stringify(input)}))`,
});

/** Returns the settings that Codex writes when its user approves the checkout's hooks. */
async function codexHookTrust(place: Workplace): Promise<string> {
  const server = spawn("codex", ["app-server"], { cwd: place.checkout, env: place.env });
  const errors = text(server.stderr);
  const send = (message: object) => server.stdin.write(`${JSON.stringify(message)}\n`);
  send({ id: 1, method: "initialize", params: { clientInfo: { name: "teamlore-check", version: "1" } } });
  send({ id: 2, method: "hooks/list", params: { cwds: [place.checkout] } });
  let hooks: { key: string; currentHash: string }[] = [];
  for await (const line of createInterface(server.stdout)) {
    const reply = JSON.parse(line);
    if (reply.id !== 2) continue;
    hooks = reply.result?.data[0].hooks ?? [];
    server.stdin.end();
  }
  assert(hooks.length > 0, `Codex found no hooks in the checkout. It printed: ${await errors}`);
  return hooks.map((hook) => `[hooks.state.${JSON.stringify(hook.key)}]\ntrusted_hash = "${hook.currentHash}"\n`).join("");
}

const codex: Agent = {
  ide: "codex",
  instructionFile: "AGENTS.md",
  reportsCompaction: true,
  delegate: (message) => [
    { namespace: "collaboration", name: "spawn_agent", input: { task_name: "look", message, fork_turns: "none" } },
    { namespace: "collaboration", name: "wait_agent", input: {} },
  ],
  read: (path) => codexTool("exec_command", { cmd: `sed -n 1,200p ${path}` }),
  edit: (path) => codexTool("apply_patch", `*** Begin Patch\n*** Update File: ${path}\n@@\n-old\n+new\n*** End Patch`),
  shell: (cmd) => codexTool("exec_command", { cmd }),
  remember: (content) => codexTool("mcp__teamlore__remember", { content }),
  async run({ place, modelUrl, prompt }) {
    const settings = join(place.home, ".codex/config.toml");
    write(
      settings,
      `model_provider = "scripted"
      model_providers.scripted = { name = "Scripted", base_url = "${modelUrl}/v1" }
      check_for_update_on_startup = false
      analytics.enabled = false
      projects.${JSON.stringify(place.checkout)}.trust_level = "trusted"
      `,
    );
    appendFileSync(settings, await codexHookTrust(place));
    return place.run("codex", "exec", "--sandbox", "workspace-write", prompt);
  },
};

const gemini: Agent = {
  ide: "gemini",
  instructionFile: "GEMINI.md",
  reportsCompaction: false,
  read: (file_path) => ({ name: "read_file", input: { file_path } }),
  edit: (file_path) => ({ name: "replace", input: { file_path, instruction: "Renew it.", old_string: "old", new_string: "new" } }),
  shell: (command) => ({ name: "run_shell_command", input: { command } }),
  remember: (content) => ({ name: "mcp_teamlore_remember", input: { content } }),
  run({ place, modelUrl, prompt }) {
    Object.assign(place.env, { GOOGLE_GEMINI_BASE_URL: modelUrl, GEMINI_API_KEY: "none" });
    write(join(place.home, ".gemini/settings.json"), {
      security: { auth: { selectedType: "gemini-api-key" } },
      privacy: { usageStatisticsEnabled: false },
      general: { enableAutoUpdate: false, enableAutoUpdateNotification: false },
    });
    write(join(place.home, ".gemini/trustedFolders.json"), { [place.checkout]: "TRUST_FOLDER" });
    // Gemini ignores a repository's policies, so each user allows `remember` once, as docs/editors.md says.
    write(
      join(place.home, ".gemini/policies/allowed.toml"),
      `[[rule]]
      mcpName = "teamlore"
      toolName = ["context", "recall", "remember", "mend"]
      decision = "allow"
      priority = 100

      [[rule]]
      toolName = ["run_shell_command", "replace"]
      decision = "allow"
      priority = 100
      `,
    );
    return place.run("gemini", "--model", "gemini-2.5-pro", "--prompt", prompt);
  },
};

/** `opencode run` alone exits as soon as the model stops. A server stays for the reminder, as under the terminal interface. */
async function runOpenCode(program: string, attach: string, { place, modelUrl, prompt, finished }: Session): Promise<string> {
  Object.assign(place.env, { OPENCODE_DISABLE_MODELS_FETCH: "1", OPENCODE_DISABLE_LSP_DOWNLOAD: "1", npm_config_offline: "true" });
  write(join(place.home, ".config/opencode/opencode.json"), {
    autoupdate: false,
    model: "anthropic/claude-sonnet-4-5",
    provider: { anthropic: { options: { baseURL: `${modelUrl}/v1`, apiKey: "none" } } },
  });
  place.env.OPENCODE_SERVER_PASSWORD = "none";
  const server = spawn(program, ["serve"], { cwd: place.checkout, env: place.env, stdio: ["ignore", "pipe", "inherit"] });
  const exited = once(server, "exit");
  try {
    let url: string | undefined;
    for await (const line of createInterface(server.stdout)) {
      url = /http:\S+/.exec(line)?.[0];
      if (url) break;
    }
    assert(url, "OpenCode's server did not start");
    const output = await place.run(program, "run", attach, url, "--title", "Check", prompt);
    await Promise.race([finished, once(AbortSignal.timeout(60_000), "abort")]);
    return output;
  } finally {
    server.kill();
    await exited;
  }
}

const openCode: Agent = {
  ide: "opencode",
  instructionFile: "CLAUDE.md",
  reportsCompaction: true,
  delegate: (prompt) => [{ name: "task", input: { description: "Look", prompt, subagent_type: "general" } }],
  read: (filePath) => ({ name: "read", input: { filePath } }),
  edit: (filePath) => ({ name: "edit", input: { filePath, oldString: "old", newString: "new" } }),
  shell: (command) => ({ name: "bash", input: { command } }),
  remember: (content) => ({ name: "teamlore_remember", input: { content } }),
  run: (session) => runOpenCode("opencode", "--attach", session),
};

const openCode2: Agent = {
  ...openCode,
  instructionFile: "AGENTS.md",
  delegate: (prompt) => [{ name: "subagent", input: { description: "Look", prompt, agent: "general" } }],
  read: (path) => ({ name: "read", input: { path } }),
  edit: (path) => ({ name: "edit", input: { path, oldString: "old", newString: "new" } }),
  shell: (command) => ({ name: "shell", input: { command } }),
  run: (session) => runOpenCode("opencode2", "--server", session),
};

const copilot: Agent = {
  ide: "copilot",
  instructionFile: "AGENTS.md",
  reportsCompaction: false,
  read: (path) => ({ name: "view", input: { path } }),
  edit: (path) => ({ name: "edit", input: { path, old_str: "old", new_str: "new" } }),
  shell: (command) => ({ name: "bash", input: { command, description: "Run it" } }),
  remember: (content) => ({ name: "teamlore-remember", input: { content } }),
  run({ place, modelUrl, prompt }) {
    Object.assign(place.env, {
      COPILOT_OFFLINE: "true",
      COPILOT_PROVIDER_TYPE: "anthropic",
      COPILOT_PROVIDER_BASE_URL: modelUrl,
      COPILOT_PROVIDER_API_KEY: "none",
      COPILOT_MODEL: "claude-sonnet-4.5",
      COPILOT_ALLOW_ALL: "true",
    });
    return place.run("copilot", "--prompt", prompt);
  },
};

export const AGENTS: Record<string, Agent> = { "claude-code": claudeCode, codex, gemini, opencode: openCode, opencode2: openCode2, copilot };
