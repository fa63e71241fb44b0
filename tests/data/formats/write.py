"""Writes the stored-data fixtures of a release: `python3 write.py RELEASED_BINARY FOLDER`.

Run it once, with the released binary, when a release changes a stored format. A folder that is
committed is never written again: tests/integration/upgrades.rs opens it in every later version.
"""

import json
import os
import re
import shutil
import subprocess
import sys
import tempfile
import time
import urllib.parse
import urllib.request
from pathlib import Path
from typing import Any

LISTEN = "127.0.0.1:7499"
URL = f"http://{LISTEN}"
PASSWORD = "correct horse battery"
SKILL = "---\nname: release\ndescription: Cut a release.\nz: 1\na: 2\n---\nRun `ship.sh`.\n"


class Server:
    def __init__(self, binary: str, folder: Path) -> None:
        self.binary = binary
        self.folder = folder
        self.env = {name: value for name, value in os.environ.items() if "TEAMLORE" not in name}
        self.env["TEAMLORE_DATA_DIR"] = str(folder)
        self.env["TEAMLORE_CONFIG_DIR"] = str(folder / "config")
        self.process = subprocess.Popen([binary, "serve", "--listen", LISTEN], env=self.env, stdout=subprocess.PIPE)
        assert self.process.stdout and b"ready" in self.process.stdout.readline()
        with urllib.request.urlopen(f"{URL}/openapi.json") as reply:
            paths = json.load(reply)["paths"]
        self.routes = {
            operation["operationId"]: (method.upper(), path)
            for path, methods in paths.items()
            for method, operation in methods.items()
        }

    def run(self, *arguments: str, **env: str) -> str:
        command = [self.binary, *arguments]
        return subprocess.check_output(command, env=self.env | env, cwd=self.folder, text=True)

    def call(self, key: str, operation: str, once: str = "", /, **fields: Any) -> Any:
        method, path = self.routes[operation]
        path = re.sub(r"{(\w+)}", lambda name: str(fields.pop(name[1])), path)
        headers = {"Authorization": f"Bearer {key}", "Content-Type": "application/json"}
        if once:
            headers["Idempotency-Key"] = once
        body = json.dumps(fields).encode() if method in ("POST", "PATCH") else None
        query = "" if body else "?" + urllib.parse.urlencode(fields)
        request = urllib.request.Request(URL + path + query, body, headers, method=method)
        with urllib.request.urlopen(request) as reply:
            return json.load(reply)


def fill(server: Server, owner: str) -> tuple[str, dict[str, Any]]:
    """Adds what the demo lacks. Returns a member's key, and what the tests need to know."""
    call = server.call

    def confirmed(content: str, **fields: Any) -> str:
        stored = call(owner, "remember", content=content, **fields)
        call(owner, "review", id=stored["id"], version=1, status="confirmed")
        return str(stored["id"])

    person = call(owner, "create_member", name="Member", role="member")["id"]
    member = call(owner, "create_key", name="own", member=person, holder="person")["key"]
    call(owner, "update_policy", allowed_domains=["example.com"], usage_days=36500)
    call(owner, "create_project", slug="vault", restricted=True, remotes=["example.com/a/vault"])
    confirmed("The vault opens at nine.", project="vault", attributes={"z": 1, "a": 2.5})
    call(member, "remember", "once", content="Größe: 私的な zebra 🦓.", visibility="private")
    shared = call(member, "remember", content="First kept to myself.", visibility="private")["id"]
    call(member, "share", id=shared, version=1)

    rule = confirmed("Deploys need two approvals.", anchors=[{"path": "ci.yml", "quote": "two"}])
    edit = {"id": rule, "version": 2}
    refused = call(member, "revise", **edit, content="Deploys need no approval.")["proposal"]
    call(owner, "review_proposal", id=refused["id"], status="rejected", note="They do.")
    waiting = call(member, "revise", **edit, content="Deploys need three approvals.")["proposal"]
    edited = confirmed("Logs are kept for a week.")
    approved = call(member, "revise", id=edited, version=2, content="Logs are kept for a month.")
    call(owner, "review_proposal", id=approved["proposal"]["id"], status="approved")
    wrong = call(member, "remember", content="Tests are optional.")["id"]
    call(owner, "review", id=wrong, version=1, status="rejected", note="They are not.")
    leak = call(owner, "remember", content="Something to erase.")["id"]
    call(owner, "purge", id=leak, version=1, reason="A leak.")
    parts = [call(owner, "remember", content=f"Part {name} of a note.")["id"] for name in "AB"]
    call(owner, "merge", ids=parts)

    rules = "# Style\n\n- Indent with tabs, never with spaces.\n- Wrap lines at 100 columns.\n"
    call(owner, "import_file", path="CLAUDE.md", text=rules, apply=True, confirm=True)
    script = [{"path": "ship.sh", "text": "echo shipped\n", "executable": True}]
    call(owner, "import_file", path="SKILL.md", text=SKILL, files=script, apply=True, confirm=True)
    service = call(owner, "create_member", name="runner", role="member", kind="service")["id"]
    trust = {"issuer": "https://ci.example.com", "claims": {"sub": "vault"}}
    call(owner, "create_trust", **trust, member=service, project="vault")

    link = call(owner, "invite_member", id=person)["url"]
    form = {"name": "Member", "email": "member@example.com", "password": PASSWORD}
    data = urllib.parse.urlencode(form).encode()
    urllib.request.urlopen(urllib.request.Request(link, data, {"Origin": URL})).close()
    return member, {"rule": rule, "open_proposal": waiting["id"], "edited": edited}


def fill_repositories(server: Server, owner: str, member: str) -> dict[str, Any]:
    """Adds what pipelines and imports leave behind, and a decision that can still be undone."""
    call = server.call
    commit = {"commit": "a" * 40, "committed_at": "2026-12-01T09:00:00Z"}
    known = {}
    for slug in ("ledger", "mailer"):
        call(owner, "create_project", slug=slug, remotes=[f"example.com/a/{slug}"])
        call(owner, "update_project", project=slug, confirm_on_merge=slug == "ledger")
        rules = f"- The {slug} retries three times.\n- The {slug} logs as JSON.\n"
        imported = {"path": "AGENTS.md", "origin": f"example.com/a/{slug} AGENTS.md"}
        call(owner, "import_file", **imported, text=rules, project=slug, apply=True, confirm=True)
        lesson = {"content": f"The {slug} waits 90 seconds.", "anchors": [{"path": "wait.py", "quote": "WAIT = 90"}]}
        known[slug] = call(member, "remember", **lesson, project=slug, branch="wait", commit="b" * 40)["id"]
        notes = call(member, "write_notes", project=slug, branch="wait")
        files = [{"path": notes["path"], "text": notes["text"]}, imported | {"text": rules.replace("three", "five")}]
        call(owner, "report_files", project=slug, **commit, files=files)
        call(owner, "report_anchors", project=slug, **commit, branch="trunk", results=[])

    messages = {
        "c": "Cap retries at three, since the bank locks a card after four",
        "d": "Name the one who broke it all",
    }
    commits = [commit | {"commit": digit * 40, "message": text} for digit, text in messages.items()]
    call(owner, "learn_commits", project="ledger", commits=commits)
    call(owner, "forget_commits", project="ledger", commits=["d" * 40])
    notes = [{"memory": {"content": "Moved in from elsewhere."}, "created_at": "2025-03-14T09:30:00Z"}]
    call(member, "import_memories", source="mem0", items=notes)
    prompt = "the ledger retries three times <private>and my okapi is ill</private>"
    call(member, "context", task=prompt, occasion="prompt", project="ledger", session="hooked")

    undone = call(member, "remember", content="Confirmed, and then taken back.")["id"]
    call(owner, "review", id=undone, version=1, status="confirmed")
    call(owner, "undo_review")
    known["decided_last"] = call(member, "remember", content="Confirmed last of all.")["id"]
    call(owner, "review", id=known["decided_last"], version=1, status="confirmed")
    return known


def replies(server: Server, keys: dict[str, str]) -> list[dict[str, Any]]:
    """What the release answers, which every later version must answer too."""
    owner = keys["owner"]
    lists = "list_projects list_members list_keys list_entities list_plans list_tasks"
    lists += " list_failures list_trusts list_events list_usage list_commits"
    calls: list[tuple[str, str, dict[str, Any]]] = [("owner", name, {"limit": 200}) for name in lists.split()]
    calls += [("owner", "get_policy", {}), ("owner", "export_skills", {})]
    calls += [(who, "browse_memory", {"all": "true", "limit": 200}) for who in keys]
    calls += [("owner", "list_proposals", {"status": it}) for it in ("open", "approved", "rejected")]
    for memory in server.call(owner, "browse_memory", all="true", limit=200)["items"]:
        calls += [("owner", name, {"id": memory["id"]}) for name in ("history", "list_links")]
    for entity in server.call(owner, "list_entities")["items"]:
        calls.append(("owner", "get_entity", {"entity": entity["id"]}))
    for task in server.call(owner, "list_tasks")["items"]:
        calls.append(("owner", "get_task", {"id": task["id"]}))
    return [
        {"by": who, "call": name, "with": fields, "reply": server.call(keys[who], name, **fields)}
        for who, name, fields in calls
    ]


def main(binary: str, target: Path) -> None:
    target.mkdir()
    with tempfile.TemporaryDirectory() as scratch:
        server = Server(binary, Path(scratch))
        try:
            owner = json.loads(server.run("admin", "demo", "--json"))["key"]
            member, known = fill(server, owner)
            known |= fill_repositories(server, owner, member)
            server.run("admin", "org", "limit", "demo", "--memories", "1000")
            time.sleep(5)  # For the background to embed and link.
            keys = {"owner": owner, "member": member}
            lines = [json.dumps(it, ensure_ascii=False) + "\n" for it in replies(server, keys)]
            (target / "replies.jsonl").write_text("".join(lines))
            known |= {"keys": keys, "password": PASSWORD, "written_at": int(time.time())}
            (target / "known.json").write_text(json.dumps(known, indent=2) + "\n")
            server.run("admin", "export", "demo", str(target / "operator-export.jsonl"))
            server.run("export", str(target / "export.jsonl"), TEAMLORE_URL=URL, TEAMLORE_TOKEN=owner)
            shutil.copy(server.run("admin", "backup").strip(), target / "backup.dump")
            server.run("pull", TEAMLORE_URL=URL, TEAMLORE_TOKEN=member)
        finally:
            server.process.terminate()
            server.process.wait()
        queued = ("remember", "Queued while offline.", "--tag", "offline")
        server.run(*queued, TEAMLORE_URL=URL, TEAMLORE_TOKEN=member)
        (offline,) = (server.folder / "config" / "offline").iterdir()
        shutil.copytree(offline, target / "offline")


if __name__ == "__main__":
    main(str(Path(sys.argv[1]).resolve()), Path(sys.argv[2]).resolve())
