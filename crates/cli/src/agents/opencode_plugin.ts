// Written by `teamlore init`, which replaces it. OpenCode has no command hooks, so this plugin passes its events to `teamlore hook`.

import { execFile } from "node:child_process";

const ARGUMENTS: string[] = [];
const TIMEOUT_MS = 5_000;

interface Answer {
  hookSpecificOutput?: { additionalContext?: string };
  reason?: string;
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

export const Teamlore = async ({ client, directory }: { client: { session: Sessions }; directory: string }) => {
  /** The sessions whose context holds the opening briefing. */
  const briefed = new Set<string>();

  /** Answers with nothing if the program is missing or fails. */
  function hook(session: string, name: string, fields: object = {}): Promise<Answer> {
    return new Promise<string>((resolve) => {
      const { stdin } = execFile("teamlore", ARGUMENTS, { timeout: TIMEOUT_MS, windowsHide: true }, (_, output) => resolve(output));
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
        await hook(event.properties.sessionID, "PreCompact");
        briefed.delete(event.properties.sessionID);
      }
    },
  };
};
