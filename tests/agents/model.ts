// A model API on loopback, in the three dialects that the agents speak. A script decides each reply.

import { once } from "node:events";
import { type Server, createServer } from "node:http";
import type { AddressInfo } from "node:net";
import { text } from "node:stream/consumers";

export interface ToolCall {
  name: string;
  /** Text is for a tool that takes no JSON. */
  input: object | string;
  namespace?: string;
}

export interface Reply {
  /** A tool call, or the text that ends a turn. */
  content: ToolCall | string;
  /** How many tokens the model says that its context holds. */
  tokens: number;
}

/** Takes the body of a request. */
export type Script = (request: string) => Reply;

type Dialect = (reply: Reply, id: string) => { type?: string; [field: string]: unknown }[];

const anthropic: Dialect = ({ content, tokens }, id) => {
  const usage = { input_tokens: tokens, output_tokens: 1 };
  const [content_block, delta, stop_reason] =
    typeof content === "string"
      ? [{ type: "text", text: "" }, { type: "text_delta", text: content }, "end_turn"]
      : [
          { type: "tool_use", id: `toolu_${id}`, name: content.name, input: {} },
          { type: "input_json_delta", partial_json: JSON.stringify(content.input) },
          "tool_use",
        ];
  return [
    { type: "message_start", message: { id: `msg_${id}`, type: "message", role: "assistant", model: "scripted", content: [], usage } },
    { type: "content_block_start", index: 0, content_block },
    { type: "content_block_delta", index: 0, delta },
    { type: "content_block_stop", index: 0 },
    { type: "message_delta", delta: { stop_reason }, usage },
    { type: "message_stop" },
  ];
};

function openAiItem(content: Reply["content"], id: string): object {
  if (typeof content === "string") {
    return { type: "message", id: `msg_${id}`, role: "assistant", content: [{ type: "output_text", text: content }] };
  }
  const { input, ...tool } = content;
  return typeof input === "string"
    ? { type: "custom_tool_call", call_id: id, ...tool, input }
    : { type: "function_call", call_id: id, ...tool, arguments: JSON.stringify(input) };
}

const openAi: Dialect = ({ content, tokens }, id) => [
  { type: "response.created", response: { id } },
  { type: "response.output_item.done", item: openAiItem(content, id) },
  { type: "response.completed", response: { id, usage: { input_tokens: tokens, output_tokens: 1, total_tokens: tokens + 1 } } },
];

const google: Dialect = ({ content, tokens }) => {
  const part = typeof content === "string" ? { text: content } : { functionCall: { name: content.name, args: content.input } };
  return [
    {
      candidates: [{ content: { role: "model", parts: [part] }, finishReason: "STOP" }],
      usageMetadata: { promptTokenCount: tokens, candidatesTokenCount: 1, totalTokenCount: tokens + 1 },
    },
  ];
};

/** By the end of the request's path. */
const DIALECTS = Object.entries({ "/messages": anthropic, "/responses": openAi, ":streamGenerateContent": google });

export async function serveModel(script: Script): Promise<{ url: string; server: Server }> {
  let replies = 0;
  const server = createServer(async (request, response) => {
    const body = await text(request);
    const path = request.url?.split("?")[0];
    const dialect = DIALECTS.find(([end]) => path?.endsWith(end))?.[1];
    if (!dialect || request.method !== "POST") {
      response.writeHead(404).end();
      return;
    }
    response.writeHead(200, { "Content-Type": "text/event-stream" });
    for (const event of dialect(script(body), `reply${++replies}`)) {
      if (event.type) response.write(`event: ${event.type}\n`);
      response.write(`data: ${JSON.stringify(event)}\n\n`);
    }
    response.end();
  });
  await once(server.listen(0, "127.0.0.1"), "listening");
  return { url: `http://127.0.0.1:${(server.address() as AddressInfo).port}`, server };
}
