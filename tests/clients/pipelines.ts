// Usage: pipelines.ts BINARY URL
// Runs the GitHub Action and the GitLab template against a server whose TEAMLORE_ALLOWED_HOSTS has 127.0.0.1.

import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { createHash } from "node:crypto";
import { once } from "node:events";
import { existsSync, mkdirSync, mkdtempSync, readFileSync, readdirSync, rmSync, writeFileSync } from "node:fs";
import { type AddressInfo, createServer } from "node:net";
import { tmpdir } from "node:os";
import { join } from "node:path";

import { Forge } from "./forge.ts";
import { type Job, type Outcome, type Strings, read, runAction, runTemplate, shell, templateJobs } from "./runners.ts";

const [binary, url] = process.argv.slice(2) as [string, string];
assert(binary && url, "usage: pipelines.ts BINARY URL");

const MARKER = "<!-- teamlore check -->";
const BREAKER = "The breaker opens after five failures, as the bank asks.";
const LIMITS = 160;

const scratch = mkdtempSync(join(tmpdir(), "pipelines-"));
process.on("exit", () => rmSync(scratch, { recursive: true }));
const newFolder = () => mkdtempSync(join(scratch, "folder-"));
const forge = await Forge.start(scratch);
const remote = `${forge.url}/acme/shop.git`;
const bare = join(scratch, "acme/shop.git");
const bareEnv = { PATH: process.env.PATH ?? "", HOME: newFolder(), GIT_CONFIG_NOSYSTEM: "1" };

function passed<Result extends Outcome>(outcome: Result | undefined, log = /(?:)/): Result {
  assert(outcome, "the job did not start");
  assert.equal(outcome.status, 0, outcome.log);
  assert.match(outcome.log, log);
  return outcome;
}

function failed(outcome: Outcome | undefined, log: RegExp) {
  assert(outcome?.status, `the job did not fail: ${outcome?.log}`);
  assert.match(outcome.log, log);
}

// A release, whose client is a script that runs the real one.
const release = `/maker/teamlore/releases/download/v${read("Cargo.toml").match(/^version = "(.*)"/m)?.[1]}`;
const archiveName = `teamlore-client-${process.platform}-${process.arch}.tar.gz`;
writeFileSync(join(scratch, "teamlore"), `#!/bin/sh\nexec '${binary}' "$@"\n`, { mode: 0o755 });
const archive = execFileSync("tar", ["-czf", "-", "-C", scratch, "teamlore"]);
for (const [folder, summed] of [[release, archive], ["/damaged", "another file"]] as const) {
  forge.files.set(`${folder}/install.sh`, read("packaging/install.sh"));
  forge.files.set(`${folder}/${archiveName}`, archive);
  forge.files.set(`${folder}/SHA256SUMS`, `${createHash("sha256").update(summed).digest("hex")}  ${archiveName}\n`);
}

// A team, with its repository and its trusts.
const org = `pipelines-${process.pid}`;
const { key } = JSON.parse(execFileSync(binary, ["admin", "org", "create", org, "--json"], { encoding: "utf8", stdio: "pipe" }));
const clone = newFolder();
const atDesk = async (script: string) =>
  passed(await shell(script, clone, { ...bareEnv, PATH: `${scratch}:${bareEnv.PATH}`, TEAMLORE_URL: url, TEAMLORE_TOKEN: key })).log.trim();

async function call(path: string, body?: object) {
  const headers = { Authorization: `Bearer ${key}`, "Content-Type": "application/json" };
  const response = await fetch(new URL(path, url), { method: body ? "POST" : "GET", headers, body: JSON.stringify(body) });
  const text = await response.text();
  assert(response.ok, `${path}: ${text}`);
  return JSON.parse(text);
}

await atDesk(`
  git config --global user.name Ada && git config --global user.email ada@example.com
  git init -q -b main && git init -q --bare -b main '${bare}' && git remote add origin '${remote}'
  mkdir src && echo 'const OPENS_AFTER: u32 = 5;' >src/breaker.rs && echo 'const RETRIES: u32 = 3;' >src/retry.rs
  seq -f 'const LIMIT_%g: u32 = 1;' ${LIMITS} >src/limits.rs
  git add . && git commit -qm Start && git commit -qm Second --allow-empty && git push -q '${bare}' main
  teamlore projects create shop --remote '${remote}'`);

async function remember(content: string, path: string, quote: string): Promise<string> {
  return (await call("/v1/memories", { content, project: "shop", anchors: [{ path, quote }] })).id;
}
const breaker = await remember(BREAKER, "src/breaker.rs", "const OPENS_AFTER: u32 = 5;");
const retry = await remember("A payment is tried three times.", "src/retry.rs", "const RETRIES: u32 = 3;");
await atDesk(`teamlore review confirm ${breaker} ${retry}`);

const { id: member } = await call("/v1/members", { name: "ci", role: "member", kind: "service" });
await atDesk(`
  trust() { teamlore trust add '${forge.url}' --member ${member} "$@"; }
  trust repository_id=42
  trust repository_id=42 ref=refs/heads/main event_name=push --scopes read,write,report
  trust project_id=42
  trust project_id=42 ref=main ref_type=branch --scopes read,write,report`);

/** Commits a change to a branch off main, and makes its trial merge. */
async function propose(change: string, from = "main") {
  const commits = await atDesk(`
    git switch -qC change ${from} && ${change} && git add . && git commit -qm Change
    git switch -q --detach main && git merge -q --no-ff -m Merge change
    git push -qf '${bare}' change HEAD:refs/pull/7/merge
    git rev-parse change HEAD main && git merge-base main change`);
  const [head = "", merge = "", target = "", base = ""] = commits.split("\n");
  return { head, merge, target, base };
}
type Change = Awaited<ReturnType<typeof propose>>;

const land = (change: string) =>
  atDesk(`git switch -q main && ${change} && git add . && git commit -qm Change && git push -q '${bare}' main && git rev-parse HEAD`);

const cache = newFolder();

/** The checkout keeps no credentials. */
async function newJob(commit: string, depth: string, env: Strings, inputs: Strings): Promise<Job> {
  const cwd = newFolder();
  const checkOut = `git init -q && git remote add origin '${remote}' && git fetch -q ${depth} 'file://${bare}' ${commit} && git checkout -q FETCH_HEAD`;
  passed(await shell(checkOut, cwd, bareEnv));
  return { cwd, temp: newFolder(), cache, env: { ...bareEnv, ...env }, inputs: { url, org, ...inputs } };
}

interface Options {
  inputs?: Strings;
  env?: Strings;
  token?: string;
  checkOut?: string;
  headRepository?: number;
}

async function onGitHub(name: string, ref: string, sha: string, event: object, options: Options) {
  const eventPath = join(newFolder(), "event.json");
  writeFileSync(eventPath, JSON.stringify({ repository: { default_branch: "main" }, ...event }));
  const claims = new URLSearchParams({ claims: JSON.stringify({ repository_id: "42", ref, event_name: name }) });
  const env = {
    RUNNER_OS: "Linux",
    RUNNER_ARCH: "X64",
    GITHUB_ACTOR: "ada",
    GITHUB_SERVER_URL: forge.url,
    GITHUB_API_URL: `${forge.url}/api/v3`,
    GITHUB_REPOSITORY: "acme/shop",
    GITHUB_EVENT_NAME: name,
    GITHUB_EVENT_PATH: eventPath,
    GITHUB_REF: ref,
    GITHUB_REF_NAME: ref.replace(/^refs\/\w+\//, ""),
    GITHUB_REF_TYPE: ref.startsWith("refs/tags/") ? "tag" : "branch",
    GITHUB_SHA: sha,
    ACTIONS_ID_TOKEN_REQUEST_URL: `${forge.url}/token?${claims}`,
    ACTIONS_ID_TOKEN_REQUEST_TOKEN: "request",
    ...options.env,
  };
  const job = await newJob(options.checkOut ?? sha, "--depth=1", env, options.inputs ?? {});
  const github = { "github.action_repository": "maker/teamlore", "github.token": options.token ?? "job-token" };
  return { ...job, ...(await runAction({ ...job, env: { ...job.env, GITHUB_WORKSPACE: job.cwd } }, github)) };
}

const push = (sha: string, ref = "refs/heads/main", options: Options = {}) => onGitHub("push", ref, sha, {}, options);

function pullRequest({ head, merge }: Change, options: Options = {}) {
  const pull_request = { number: 7, head: { sha: head, repo: { id: options.headRepository ?? 42 } }, base: { repo: { id: 42 } } };
  const env = { GITHUB_BASE_REF: "main", GITHUB_HEAD_REF: "change", ...options.env };
  return onGitHub("pull_request", "refs/pull/7/merge", merge, { pull_request }, { ...options, env });
}

async function onGitLab(sha: string, ref: string, variables: Strings, options: Options, script?: string) {
  const env = { CI_API_V4_URL: `${forge.url}/api/v4`, CI_DEFAULT_BRANCH: "main", CI_COMMIT_REF_NAME: ref, ...variables, ...options.env };
  const inputs = { "release-url": forge.url + release, ...options.inputs };
  const claims = { project_id: String(options.headRepository ?? 42), ref, ref_type: "branch" };
  return runTemplate(await newJob(sha, "", env, inputs), (aud) => forge.idToken(aud, claims), script);
}

const branchPipeline = (sha: string, branch: string, script?: string, options: Options = {}) =>
  onGitLab(sha, branch, { CI_PIPELINE_SOURCE: "push", CI_COMMIT_BRANCH: branch }, options, script);

function mergeRequest({ head, base }: Change, options: Options = {}) {
  const variables = {
    CI_PIPELINE_SOURCE: "merge_request_event",
    CI_MERGE_REQUEST_IID: "7",
    CI_MERGE_REQUEST_PROJECT_ID: "42",
    CI_MERGE_REQUEST_SOURCE_PROJECT_ID: String(options.headRepository ?? 42),
    CI_MERGE_REQUEST_SOURCE_BRANCH_NAME: "change",
    CI_MERGE_REQUEST_DIFF_BASE_SHA: base,
    TEAMLORE_GITLAB_TOKEN: options.token ?? "project-token",
  };
  return onGitLab(options.checkOut ?? head, "change", variables, options);
}

/** The pipeline's comment, of which there must be no second. */
function comment(): string | undefined {
  const own = forge.comments.filter(({ author }) => author !== "eve");
  assert(own.length <= 1, "the comment was duplicated");
  return own[0]?.body;
}

async function scenario(name: string, run: () => Promise<void>) {
  forge.comments = [];
  await run();
  console.log(`ok  ${name}`);
}

const BREAK = "sed -i s/5/3/ src/breaker.rs";
const REPORT_FAILURE = "echo 'fatal: the bank is closed' >test.log && teamlore failures report test.log --require-server";
const harmless = await propose("echo Hello >README.md");
const breaking = await propose(BREAK);
const noIdToken = { ACTIONS_ID_TOKEN_REQUEST_URL: "", ACTIONS_ID_TOKEN_REQUEST_TOKEN: "" };

const hangsUp = createServer((socket) => socket.destroy());
await once(hangsUp.listen(0, "127.0.0.1").unref(), "listening");
const downUrl = `http://127.0.0.1:${(hangsUp.address() as AddressInfo).port}`;

for (const [system, request] of [["GitHub", pullRequest], ["GitLab", mergeRequest]] as const) {
  await scenario(`${system}: a client with a bad checksum is refused`, async () => {
    failed(await request(breaking, { inputs: { "release-url": `${forge.url}/damaged` } }), /does not match its checksum/);
    assert(!readdirSync(cache).some((entry) => ["teamlore", ".teamlore-client/teamlore"].some((path) => existsSync(join(cache, entry, path)))));
  });

  await scenario(`${system}: one comment is made when needed and then updated, with a cached client`, async () => {
    const copied = `${MARKER}\nThis is not the pipeline's.`;
    for (let count = 0; count < 130; count++) forge.addComment("eve", copied);
    passed(await request(harmless), /Installed teamlore.*the 1 file touched/s);
    assert.equal(comment(), undefined);

    const downloads = forge.downloads.length;
    passed(await request(breaking), /Anchors: broken 1\./);
    assert.match(comment() ?? "", /^<!-- teamlore check -->\n### These memories may no longer be true/);
    assert(comment()?.includes(BREAKER));
    assert.equal(forge.downloads.length, downloads);

    const before = comment();
    passed(await request(harmless, { inputs: { url: downUrl, strict: "true" } }), /did not answer, so nothing was checked/);
    assert.equal(comment(), before);

    passed(await request(harmless, { inputs: { strict: "true" } }));
    assert.equal(comment(), `${MARKER}\nNothing confirmed is anchored to the 1 file touched.\n`);
    assert.equal(forge.comments.filter(({ body }) => body === copied).length, 130);
  });

  await scenario(`${system}: strict fails the job, and still comments`, async () => {
    failed(await request(breaking, { inputs: { strict: "true" } }), /1 anchor is broken/);
    assert(comment()?.includes(BREAKER));
  });

  await scenario(`${system}: a fork gets a notice, and a token that cannot comment a warning`, async () => {
    passed(await request(breaking, { headRepository: 43, env: noIdToken, token: "read-only", inputs: { strict: "true" } }), /notice.*fork/);
    passed(await request(breaking, { token: "read-only" }), /broken 1.*warning.*could not be written/s);
    assert.equal(comment(), undefined);
  });

  await scenario(`${system}: a fork is checked against the repository's memory files`, async () => {
    const file = String.raw`---\nanchors: src/\nwarn_on: "3"\n---\nEvery change here needs a load test.\n`;
    const withFiles = await propose(`${BREAK} && mkdir -p .teamlore/memory && printf -- '${file}' >.teamlore/memory/load.md`);
    passed(await request(withFiles, { headRepository: 43, env: noIdToken, token: "read-only" }), /needs a load test.*With no server/s);
  });

  await scenario(`${system}: a job that no trust admits fails`, async () => {
    failed(await request(breaking, { inputs: { org: "another" } }), /No trust admits/);
  });
  rmSync(cache, { recursive: true });
  mkdirSync(cache);
}

await scenario("GitHub: mistakes in the workflow are named", async () => {
  failed(await pullRequest(breaking, { env: noIdToken }), /id-token: write/);
  failed(await pullRequest(breaking, { inputs: { url: "" } }), /Set the input url/);
  failed(await pullRequest(breaking, { inputs: { strict: "yes" } }), /possible values: true, false/);
  failed(await pullRequest(breaking, { inputs: { org: "default\nOTHER=1" } }), /one line/);
  passed(await pullRequest(breaking, { env: { ...noIdToken, GITHUB_ACTOR: "dependabot[bot]" } }), /::notice/);
});

await scenario("Later steps and other jobs can report a failure", async () => {
  const job = passed(await pullRequest(breaking, { inputs: { check: "false" } }));
  assert.equal(job.summary, "");
  passed(await shell(REPORT_FAILURE, job.cwd, job.env), /the bank is closed/);
  passed(await branchPipeline(breaking.head, "change", REPORT_FAILURE), /the bank is closed/);
});

await scenario("Newer commits of the base branch are not counted as the change's", async () => {
  await land("echo '// Retries.' >>src/retry.rs");
  const behind = await propose(BREAK, "main~1");
  const onlyItsOwn = /^Anchors: broken 1\.$/m;
  passed(await pullRequest(behind, { inputs: { comment: "false" } }), onlyItsOwn);
  passed(await pullRequest(behind, { inputs: { comment: "false" }, checkOut: behind.head }), onlyItsOwn);
  passed(await mergeRequest(behind, { token: "" }), onlyItsOwn);
  passed(await mergeRequest(behind, { token: "", checkOut: behind.merge, env: { CI_MERGE_REQUEST_TARGET_BRANCH_SHA: behind.target } }), onlyItsOwn);
  assert.equal(comment(), undefined);
});

// A GitLab runner's clone can fetch, with the job's token.
const withJobToken = { GIT_CONFIG_COUNT: "1", GIT_CONFIG_KEY_0: "http.extraheader", GIT_CONFIG_VALUE_0: `Authorization: Basic ${btoa("job-token")}` };

await scenario("GitLab: a branch's pipeline writes the note, and the template starts no pipeline by itself", async () => {
  const env = { ...withJobToken, CI_PROJECT_ID: "42", CI_PROJECT_PATH: "acme/shop", CI_OPEN_MERGE_REQUESTS: "acme/shop!7", TEAMLORE_GITLAB_TOKEN: "project-token" };
  passed(await branchPipeline(breaking.head, "change", undefined, { env }), /broken 1/);
  assert(comment()?.includes(BREAKER));
  const jobs = templateJobs();
  assert.equal(jobs.teamlore.stage, ".post");
  assert.deepEqual(Object.keys(jobs[".teamlore"]), ["id_tokens", "variables"]);
});

await scenario("GitHub: a checkout that belongs to another user is read, as in a job's container", async () => {
  passed(await pullRequest(breaking, { env: { GIT_TEST_ASSUME_DIFFERENT_OWNER: "1" }, inputs: { comment: "false" } }), /broken 1/);
});

await scenario("GitHub: an Enterprise Server that lacks the release gets it from github.com", async () => {
  // This curl sends to the stand-in what is meant for github.com.
  const folder = newFolder();
  const curl = execFileSync("sh", ["-c", "command -v curl"], { encoding: "utf8" }).trim();
  writeFileSync(join(folder, "curl"), `#!/bin/bash\nexec ${curl} "\${@/https:\\/\\/github.com/${forge.url}}"\n`, { mode: 0o755 });
  const env = { PATH: `${folder}:${bareEnv.PATH}`, GITHUB_SERVER_URL: `${forge.url}/enterprise`, RUNNER_ARCH: "uncached" };
  passed(await pullRequest(breaking, { env, inputs: { check: "false" } }), /Installed teamlore/);
});

await scenario("Only a push to the default branch makes a memory stale", async () => {
  const isStale = async (id: string) => Boolean((await call(`/v1/memories/${id}`)).stale);
  passed(await push(await atDesk("git rev-parse main")), /newly stale 0/);
  passed(await push(breaking.head, "refs/heads/change"), /nothing to check/);
  passed(await push(breaking.head, "refs/tags/main"), /nothing to check/);
  passed(await branchPipeline(breaking.head, "change", undefined, { env: withJobToken }), /broken 1/);
  assert(!(await isStale(breaker)));

  const { summary, cwd } = passed(await push(await land(BREAK), "refs/heads/main", { inputs: { strict: "true" } }), /newly stale 1/);
  assert.match(summary, /^ {4}broken/m);
  assert(!readFileSync(join(cwd, ".git/config"), "utf8").includes("Authorization"));
  assert((await isStale(breaker)) && !(await isStale(retry)));
  passed(await branchPipeline(await land("git rm -q src/retry.rs"), "main"), /newly stale 1/);
  assert(await isStale(retry));
});

await scenario("GitHub: ten breaks are annotated, and the rest are kept as far as they fit", async () => {
  const ids: string[] = [];
  const breakLimits = async (count: number) => {
    // One long word of two-byte letters fills the comment, and is quick to embed.
    while (ids.length < count) {
      const number = ids.length + 1;
      ids.push(await remember(`Limit ${number} is one. ${"é".repeat(200)}`, "src/limits.rs", `const LIMIT_${number}: u32 = 1;`));
    }
    await atDesk(`teamlore review confirm ${ids.slice(count === 12 ? 0 : 12).join(" ")}`);
    const job = passed(await pullRequest(await propose("echo >src/limits.rs")));
    assert.equal(job.log.match(/^::warning file=src\/limits.rs/gm)?.length, 10);
    assert(ids.every((id) => job.log.includes(id) && job.summary.includes(id)));
    return comment() ?? "";
  };
  const whole = await breakLimits(12);
  assert(ids.every((id) => whole.includes(id)));
  assert.match(await breakLimits(LIMITS), /`mem_\w+`\n\n\d+ more lines did not fit.*\n$/);
});
