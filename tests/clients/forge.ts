// A stand-in for GitHub and GitLab on the loopback address: ID tokens, a git remote, a release's files and comments.

import { execFileSync } from "node:child_process";
import { generateKeyPairSync, sign } from "node:crypto";
import { once } from "node:events";
import { type IncomingMessage, createServer } from "node:http";
import type { AddressInfo } from "node:net";
import { buffer } from "node:stream/consumers";

export interface Comment {
  id: number;
  author: string;
  body: string;
}

type Reply = [status: number, body?: object | string];

/** Who each API token belongs to. The token `read-only` may not write. */
const AUTHORS: Record<string, string> = {
  "job-token": "github-actions[bot]",
  "read-only": "github-actions[bot]",
  "project-token": "project_42_bot",
};
const GITHUB_COMMENT_CHARS = 65_536;

const keys = generateKeyPairSync("rsa", { modulusLength: 2048 });
const encoded = (part: object) => Buffer.from(JSON.stringify(part)).toString("base64url");

export class Forge {
  url = "";
  /** Those of pull or merge request 7. */
  comments: Comment[] = [];
  readonly files = new Map<string, Buffer | string>();
  readonly downloads: string[] = [];
  readonly #repositories: string;

  private constructor(repositories: string) {
    this.#repositories = repositories;
  }

  /** Serves the bare repositories in that folder as private ones. */
  static async start(repositories: string): Promise<Forge> {
    const forge = new Forge(repositories);
    const server = createServer(async (request, response) => {
      const [status, body = ""] = forge.#answer(request, await buffer(request));
      const url = new URL(request.url ?? "", forge.url);
      if (url.pathname.includes(".git/")) {
        response.setHeader("Content-Type", `application/x-git-upload-pack-${url.search ? "advertisement" : "result"}`);
      }
      response.writeHead(status).end(typeof body === "string" || Buffer.isBuffer(body) ? body : JSON.stringify(body));
    });
    await once(server.listen(0, "127.0.0.1").unref(), "listening");
    forge.url = `http://127.0.0.1:${(server.address() as AddressInfo).port}`;
    return forge;
  }

  idToken(aud: string, claims: object): string {
    const exp = Math.floor(Date.now() / 1000) + 300;
    const signed = `${encoded({ alg: "RS256", kid: "1" })}.${encoded({ iss: this.url, sub: "job", aud, exp, ...claims })}`;
    return `${signed}.${sign("sha256", Buffer.from(signed), keys.privateKey).toString("base64url")}`;
  }

  addComment(author: string, body: string) {
    this.comments.push({ id: 5_000_000_000 + this.comments.length, author, body });
  }

  #answer(request: IncomingMessage, body: Buffer): Reply {
    const { pathname: path, searchParams: query } = new URL(request.url ?? "", this.url);
    if (path === "/.well-known/openid-configuration") return [200, { issuer: this.url, jwks_uri: `${this.url}/keys` }];
    if (path === "/keys") return [200, { keys: [{ ...keys.publicKey.export({ format: "jwk" }), kid: "1", alg: "RS256" }] }];
    if (path === "/token") return [200, { value: this.idToken(query.get("audience") ?? "", JSON.parse(query.get("claims") ?? "{}")) }];
    if (path.startsWith("/api/")) return this.#api(request, path, query, body);
    if (path.includes(".git/")) return this.#git(request, path, query, body);
    this.downloads.push(path);
    return [this.files.has(path) ? 200 : 404, this.files.get(path)];
  }

  #git({ method, headers }: IncomingMessage, path: string, query: URLSearchParams, input: Buffer): Reply {
    const login = Buffer.from(headers.authorization?.replace("Basic ", "") ?? "", "base64").toString();
    if (!AUTHORS[login.replace("x-access-token:", "")]) return [401];
    const env = {
      PATH: process.env.PATH,
      GIT_PROJECT_ROOT: this.#repositories,
      GIT_HTTP_EXPORT_ALL: "1",
      GIT_PROTOCOL: String(headers["git-protocol"]),
      REQUEST_METHOD: method,
      PATH_INFO: path,
      QUERY_STRING: query.toString(),
      CONTENT_TYPE: headers["content-type"],
      HTTP_CONTENT_ENCODING: headers["content-encoding"],
    };
    const output = execFileSync("git", ["http-backend"], { env, input });
    return [200, output.subarray(output.indexOf("\r\n\r\n") + 4)];
  }

  #api({ method, headers }: IncomingMessage, path: string, query: URLSearchParams, sent: Buffer): Reply {
    const isGitLab = path.startsWith("/api/v4/");
    const token = String(isGitLab ? headers["private-token"] : headers.authorization?.replace("Bearer ", ""));
    const author = AUTHORS[token];
    if (!author) return [401];
    if (path === "/api/v4/user") return [200, { username: author }];

    const list = isGitLab ? "/api/v4/projects/42/merge_requests/7/notes" : "/api/v3/repos/acme/shop/issues/7/comments";
    if (method === "GET" && path === list) {
      const size = Math.min(Number(query.get("per_page") ?? 20), 100);
      const start = (Number(query.get("page") ?? 1) - 1) * size;
      const shown = ({ id, author, body }: Comment) => ({ id, body, ...(isGitLab ? { author: { username: author } } : { user: { login: author } }) });
      return [200, this.comments.slice(start, start + size).map(shown)];
    }

    if (token === "read-only") return [403, { message: "Resource not accessible by integration" }];
    const { body }: { body: string } = JSON.parse(sent.toString());
    if (!isGitLab && body.length > GITHUB_COMMENT_CHARS) return [422];
    if (method === "POST" && path === list) {
      this.addComment(author, body);
      return [201, {}];
    }
    const edit = isGitLab ? `PUT ${list}` : "PATCH /api/v3/repos/acme/shop/issues/comments";
    const comment = this.comments.find(({ id }) => `${method} ${path}` === `${edit}/${id}`);
    if (!comment) return [404];
    comment.body = body;
    return [200, {}];
  }
}
