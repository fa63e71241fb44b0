// The conformance suite cannot send credentials, so this test-only proxy adds them.

import { once } from "node:events";
import { createServer, request } from "node:http";
import type { AddressInfo } from "node:net";
import { pipeline } from "node:stream";

/** Returns the proxy's URL. The proxy ends with the process. */
export async function startBearerProxy(serverUrl: string, key: string): Promise<string> {
  const proxy = createServer((incoming, outgoing) => {
    // Host and Origin go through unchanged, because the server's checks of them are under test.
    const headers = { ...incoming.headers, authorization: `Bearer ${key}` };
    const upstream = request(serverUrl, { method: incoming.method, path: incoming.url, headers });
    upstream.on("response", (reply) => {
      // The client may have hung up by now, and `pipeline` throws on a closed stream.
      if (outgoing.destroyed) {
        upstream.destroy();
        return;
      }
      outgoing.writeHead(reply.statusCode ?? 502, reply.headers).flushHeaders();
      pipeline(reply, outgoing, () => upstream.destroy());
    });
    upstream.on("error", (error) => outgoing.destroy(error));
    incoming.pipe(upstream);
  });
  await once(proxy.listen(0, "127.0.0.1").unref(), "listening");
  return `http://127.0.0.1:${(proxy.address() as AddressInfo).port}`;
}
