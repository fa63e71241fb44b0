// Runs the steps of action.yml and of the GitLab template as their CI systems would. Syntax that is not modelled here fails.

import assert from "node:assert/strict";
import { spawn } from "node:child_process";
import { once } from "node:events";
import { cpSync, existsSync, mkdtempSync, readFileSync, writeFileSync } from "node:fs";
import { join, resolve } from "node:path";

import { parse, parseAllDocuments } from "yaml";

export type Strings = Record<string, string>;
type Inputs = Record<string, { default?: string | boolean; regex?: string }>;

export interface Outcome {
  status: number;
  log: string;
}

export interface Job {
  /** The checkout. */
  cwd: string;
  /** An empty folder of the job's own. */
  temp: string;
  /** Stays from one job to the next. */
  cache: string;
  env: Strings;
  inputs: Strings;
}

export const ROOT = resolve(import.meta.dirname, "../..");
export const read = (path: string) => readFileSync(resolve(ROOT, path), "utf8");

export async function shell(script: string, cwd: string, env: Strings, program = ["bash", "-eo", "pipefail"]): Promise<Outcome> {
  const [command = "", ...options] = program;
  const child = spawn(command, [...options, "-c", `exec 2>&1\n${script}`], { cwd, env, stdio: ["ignore", "pipe", "inherit"] });
  let log = "";
  child.stdout.setEncoding("utf8").on("data", (text) => {
    log += text;
  });
  const [status] = await once(child, "close");
  return { status, log };
}

const mapValues = (values: Strings, change: (value: string) => string): Strings =>
  Object.fromEntries(Object.entries(values).map(([name, value]) => [name, change(value)]));

function inputContext(declared: Inputs, given: Strings): Strings {
  for (const name of Object.keys(given)) assert(name in declared, `there is no input ${name}`);
  const entries = Object.entries(declared).map(([name, input]) => {
    const value = given[name] ?? input.default;
    assert(value !== undefined && new RegExp(input.regex ?? "").test(String(value)), `the input ${name} is missing or wrong`);
    return [`inputs.${name}`, String(value)];
  });
  return Object.fromEntries(entries);
}

const known = (context: Strings, name: string) => context[name] ?? assert.fail(`${name} is not known`);

interface Step {
  id?: string;
  if?: string;
  uses?: string;
  with?: Strings;
  shell?: string;
  run?: string;
  env?: Strings;
}

/** Also returns the job's summary, and the environment that later steps get. */
export async function runAction(job: Job, github: Strings): Promise<Outcome & { summary: string; env: Strings }> {
  const action: { inputs: Inputs; runs: { steps: Step[] } } = parse(read("action.yml"));
  const context = { ...inputContext(action.inputs, job.inputs), ...github };
  const expand = (text: string) => text.replace(/\$\{\{ (.+?) \}\}/g, (_, name) => known(context, name));
  const result = { status: 0, log: "", summary: "", env: { ...job.env, RUNNER_TEMP: job.temp } as Strings };

  for (const step of action.runs.steps) {
    if (step.if) {
      const [, name = "", value] = step.if.match(/^(\S+) != '(\w+)'$/) ?? assert.fail(step.if);
      if (known(context, name) === value) continue;
    }
    if (step.uses) {
      const { path = "", key = "" } = mapValues(step.with ?? {}, expand);
      const entry = join(job.cache, key);
      if (step.uses.startsWith("actions/cache/save@")) {
        cpSync(path, entry, { recursive: true });
      } else {
        assert.match(step.uses, /^actions\/cache\/restore@/);
        context[`steps.${step.id}.outputs.cache-hit`] = existsSync(entry) ? "true" : "";
        if (existsSync(entry)) cpSync(entry, path, { recursive: true });
      }
      context["github.action_repository"] = "actions/cache";
      continue;
    }

    assert(step.run && step.shell === "bash" && !step.run.includes("${{"), "a script takes its values from `env`");
    const folder = mkdtempSync(join(job.temp, "step-"));
    const files = mapValues({ GITHUB_OUTPUT: "output", GITHUB_ENV: "env", GITHUB_PATH: "path", GITHUB_STEP_SUMMARY: "summary" }, (name) => join(folder, name));
    for (const file of Object.values(files)) writeFileSync(file, "");
    const env = { ...result.env, ...files, GITHUB_ACTION_PATH: ROOT, ...mapValues(step.env ?? {}, expand) };
    const { status, log } = await shell(step.run, job.cwd, env);
    result.status = status;
    result.log += log;
    result.summary += read(join(folder, "summary"));
    if (status !== 0) break;

    const pairs = (name: string) => read(join(folder, name)).matchAll(/^(.+?)=(.*)$/gm);
    for (const [, name, value = ""] of pairs("output")) context[`steps.${step.id}.outputs.${name}`] = value;
    for (const [, name = "", value = ""] of pairs("env")) result.env[name] = value;
    for (const added of read(join(folder, "path")).match(/.+/g) ?? []) result.env.PATH = `${added}:${result.env.PATH}`;
  }
  return result;
}

interface GitLabJob {
  rules?: { if: string }[];
  id_tokens: Record<string, { aud: string }>;
  variables: Strings;
  cache?: { key: string; paths: string[] };
  script: string[];
}

const templateDocuments = () => parseAllDocuments(read("packaging/gitlab-ci.yml")).map((document) => document.toJS());
export const templateJobs = () => templateDocuments()[1];

/** Runs the template's job, or with `script` a job that extends `.teamlore` and installs the client. Returns nothing if no rule starts it. */
export async function runTemplate(job: Job, idToken: (aud: string) => string, script?: string): Promise<Outcome | undefined> {
  const [header, jobs] = templateDocuments();
  const context = inputContext(header.spec.inputs, job.inputs);
  const expand = (text: string) => text.replace(/\$\[\[ (.+?) \]\]/g, (_, name) => known(context, name));
  const own: Partial<GitLabJob> = script ? { script: [...jobs[".teamlore-install"].script, script] } : jobs.teamlore;
  const parent: GitLabJob = jobs[".teamlore"];
  const merged = { ...parent, ...own, variables: { ...parent.variables, ...own.variables } };

  const operand = (text: string) => (text.startsWith("$") ? job.env[text.slice(1)] : JSON.parse(text));
  const holds = (test: string) => {
    const [, left = "", right] = test.match(/^(\S+)(?: == (\S+))?$/) ?? assert.fail(test);
    return right ? operand(left) === operand(right) : Boolean(operand(left));
  };
  if (merged.rules && !merged.rules.some((rule) => rule.if.split(" && ").every(holds))) return undefined;
  assert(script || merged.variables.GIT_DEPTH === "0", "the job needs the whole history");

  const env = { ...job.env, ...mapValues(merged.variables, expand), CI_PROJECT_DIR: job.cwd } as Strings;
  for (const [name, { aud }] of Object.entries(merged.id_tokens)) env[name] = idToken(expand(aud));
  const cached = join(job.cache, merged.cache?.key ?? "");
  const copyCache = (from: string, to: string) => {
    for (const path of merged.cache?.paths ?? []) if (existsSync(join(from, path))) cpSync(join(from, path), join(to, path), { recursive: true });
  };
  const lines = merged.script.join("\n");
  assert(!lines.includes("$[["), "a script takes its values from `variables`");
  copyCache(cached, job.cwd);
  // GitLab falls back to sh in an image without Bash, such as Alpine.
  const outcome = await shell(lines, job.cwd, env, ["sh", "-e"]);
  copyCache(job.cwd, cached);
  return outcome;
}
