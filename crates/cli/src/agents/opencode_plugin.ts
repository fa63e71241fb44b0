// Written by `teamlore init`, which replaces it. OpenCode has no command hooks, so this plugin passes its events to `teamlore hook`.

import { execFile } from "node:child_process";

const ARGUMENTS: string[] = [];
const TIMEOUT_MS = 5_000;
// On Windows, npm installs a .cmd file, which only a shell can start.
const shell = process.platform === "win32";
const words = ARGUMENTS.map((word) => (shell ? `"${word}"` : word));

interface Answer {
  hookSpecificOutput?: { additionalContext?: string };
  reason?: string;
}

function hooksIn(directory: string) {
  /** The sessions whose context holds the opening briefing. */
  const briefed = new Set<string>();

  /** Answers with nothing if the program is missing or fails. */
  function hook(session: string, name: string, fields: object = {}): Promise<Answer> {
    return new Promise<string>((resolve) => {
      const { stdin } = execFile("teamlore", words, { shell, timeout: TIMEOUT_MS, windowsHide: true }, (_, output) => resolve(output));
      stdin?.on("error", () => resolve(""));
      stdin?.end(JSON.stringify({ hook_event_name: name, session_id: session, cwd: directory, ...fields }));
    })
      .then((output) => JSON.parse(output))
      .catch(() => ({}));
  }

  /** Returns what to tell the model at an event, after the opening briefing if it lacks that. */
  async function brief(session: string, name: string, fields: object): Promise<string> {
    const answers: Answer[] = [];
    if (!briefed.has(session)) {
      briefed.add(session);
      // The hook knows whether an earlier run of OpenCode has briefed this session.
      answers.push(await hook(session, "SessionStart", { source: "resume" }));
    }
    answers.push(await hook(session, name, fields));
    return answers.flatMap((answer) => answer.hookSpecificOutput?.additionalContext ?? []).join("\n\n");
  }

  async function forget(session: string): Promise<void> {
    await hook(session, "PreCompact");
    briefed.delete(session);
  }

  return { hook, brief, forget };
}

interface Part {
  type: string;
  text?: string;
  synthetic?: boolean;
  id?: string;
  sessionID?: string;
  messageID?: string;
}

interface Message {
  id: string;
  agent: string;
  providerID?: string;
  modelID?: string;
  finish?: string;
}

interface Sessions {
  get(request: object): Promise<{ data?: { parentID?: string } }>;
  messages(request: object): Promise<{ data?: { info: Message }[] }>;
  promptAsync(request: object): Promise<unknown>;
}

/** For OpenCode 1. */
async function server({ client, directory }: { client: { session: Sessions }; directory: string }) {
  const { hook, brief, forget } = hooksIn(directory);

  async function remind(session: string): Promise<void> {
    const path = { id: session };
    const last = (await client.session.messages({ path, query: { limit: 1 } })).data?.at(-1)?.info;
    // A session is also idle when its user interrupts it, and when it is a subagent that has reported.
    if (last?.finish !== "stop" || (await client.session.get({ path })).data?.parentID) return;
    const { reason } = await hook(session, "Stop");
    if (!reason) return;
    const model = { providerID: last.providerID, modelID: last.modelID };
    await client.session.promptAsync({ path, body: { agent: last.agent, model, parts: [{ type: "text", text: reason }] } });
  }

  return {
    async "chat.message"({ sessionID }: { sessionID: string }, { message, parts }: { message: Message; parts: Part[] }) {
      const prompt = parts.flatMap((part) => (part.synthetic ? [] : (part.text ?? []))).join("\n");
      const text = await brief(sessionID, "UserPromptSubmit", { prompt });
      if (text) parts.push({ id: `prt_teamlore_${message.id}`, sessionID, messageID: message.id, type: "text", text, synthetic: true });
    },

    async "tool.execute.after"(
      call: { tool: string; sessionID: string; args: object },
      result?: { output?: string; metadata?: { exit?: number } },
    ) {
      // An MCP tool's result has another shape, and is about no file or command.
      if (result?.output === undefined) return;
      const tool_response = { output: result.output, exitCode: result.metadata?.exit };
      const text = await brief(call.sessionID, "PostToolUse", { tool_name: call.tool, tool_input: call.args, tool_response });
      if (text) result.output += `\n\n${text}`;
    },

    async event({ event }: { event: { type: string; properties: { sessionID: string } } }) {
      if (event.type === "session.idle") {
        // This fails if OpenCode is closing.
        await remind(event.properties.sessionID).catch(() => {});
      } else if (event.type === "session.compacted") {
        await forget(event.properties.sessionID);
      }
    },
  };
}

interface ToolCall {
  tool: string;
  sessionID: string;
  input: object;
  result?: { metadata?: { exit?: number }; content?: string | { text?: string }[] };
}

interface Context {
  location: { directory: string };
  mcp: { transform(edit: (servers: { update(name: string, edit: (server: { codemode?: boolean }) => void): void }) => void): unknown };
  tool: { hook(name: string, listener: (call: ToolCall) => Promise<void>): unknown };
  event: { subscribe(options: { signal: AbortSignal }): AsyncIterable<{ type: string; data: { sessionID: string } }> };
  session: {
    hook(name: string, listener: (event: { sessionID: string; prompt: { text: string } }) => Promise<void>): unknown;
    get(request: { sessionID: string }): Promise<{ parentID?: string; location: { directory: string } }>;
    synthetic(request: { sessionID: string; text: string; resume: boolean }): Promise<unknown>;
  };
}

/** For OpenCode 2. */
async function setup({ location, mcp, tool, event, session }: Context) {
  const { hook, brief, forget } = hooksIn(location.directory);
  // Code Mode would list only some of the tools. OpenCode 1 may refuse this key in its settings.
  await mcp.transform((servers) => servers.update("teamlore", (it) => Object.assign(it, { codemode: false })));
  await session.hook("prompt", async ({ sessionID, prompt }) => {
    const text = await brief(sessionID, "UserPromptSubmit", { prompt: prompt.text });
    if (text) await session.synthetic({ sessionID, text, resume: false });
  });
  await session.hook("compaction", ({ sessionID }) => forget(sessionID));
  await tool.hook("execute.after", async ({ tool, sessionID, input, result }) => {
    if (!result?.content) return;
    const parts = typeof result.content === "string" ? [{ type: "text", text: result.content }] : result.content;
    const tool_response = { output: parts.map((part) => part.text).join("\n"), exitCode: result.metadata?.exit };
    const text = await brief(sessionID, "PostToolUse", { tool_name: tool, tool_input: input, tool_response });
    if (text) Object.assign(result, { content: [...parts, { type: "text", text }] });
  });

  async function remindAtEachStop(signal: AbortSignal): Promise<void> {
    for await (const { type, data } of event.subscribe({ signal })) {
      if (type !== "session.execution.succeeded") continue;
      const stopped = await session.get({ sessionID: data.sessionID });
      if (stopped.parentID || stopped.location.directory !== location.directory) continue;
      const { reason } = await hook(data.sessionID, "Stop");
      if (reason) await session.synthetic({ sessionID: data.sessionID, text: reason, resume: true });
    }
  }
  const closing = new AbortController();
  // This fails when OpenCode closes.
  remindAtEachStop(closing.signal).catch(() => {});
  return () => closing.abort();
}

export default { id: "teamlore", server, setup };
