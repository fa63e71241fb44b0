// The two official TypeScript clients, behind one interface.

import * as modern from "@modelcontextprotocol/client";
import { StdioClientTransport } from "@modelcontextprotocol/client/stdio";
import { Client } from "@modelcontextprotocol/sdk/client/index.js";
import { StreamableHTTPClientTransport } from "@modelcontextprotocol/sdk/client/streamableHttp.js";

export interface McpClient {
  getInstructions(): string | undefined;
  listTools(): Promise<{ tools: { name: string }[] }>;
  callTool(call: { name: string; arguments: Record<string, unknown> }): Promise<unknown>;
  close(): Promise<void>;
}

type Connect = (
  url: URL,
  requestInit: RequestInit,
) => Promise<{ client: McpClient; negotiated: string | undefined }>;

export const IDENTITY = { name: "teamlore-ts-check", version: "1.0.0" };

/** Each client, by the revision that it should negotiate. */
export const CLIENTS: Record<string, Connect> = {
  "2025-11-25": async (url, requestInit) => {
    const client = new Client(IDENTITY);
    const transport = new StreamableHTTPClientTransport(url, { requestInit });
    await client.connect(transport);
    return { client, negotiated: transport.protocolVersion };
  },
  "2026-07-28": async (url, requestInit) => {
    // Without `auto`, this client uses the 2025 handshake too.
    const client = new modern.Client(IDENTITY, { versionNegotiation: { mode: "auto" } });
    await client.connect(new modern.StreamableHTTPClientTransport(url, { requestInit }));
    return { client, negotiated: client.getNegotiatedProtocolVersion() };
  },
};

/** Starts `teamlore mcp`, which holds the key. */
export async function throughBridge(binary: string, url: string, key: string, revision: string) {
  const mode = revision.startsWith("2026") ? "auto" : "legacy";
  const client = new modern.Client(IDENTITY, { versionNegotiation: { mode } });
  const env = { TEAMLORE_URL: url, TEAMLORE_TOKEN: key };
  const args = ["mcp", "--project", "*"];
  await client.connect(new StdioClientTransport({ command: binary, args, env }));
  return { client, negotiated: client.getNegotiatedProtocolVersion() };
}
