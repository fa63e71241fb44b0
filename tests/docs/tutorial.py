"""Runs a Markdown page's commands against a server, and compares what they print with the page.

In a `console` block, a line that starts with `$ ` is a command. It goes on while a line ends in `\\` or `|`, and the
lines after it are its output, with standard error. A block of any language whose fence says `title="NAME"` is saved
as that file. Everything runs in one shell, in the page's order, starting in an empty home folder.

- Dates, times, ports, hashes, keys and trailing white space are not compared. `…` stands for any text, or alone on
  a line for any lines.
- An id on the page stands for the real one that was first printed in its place, also in later commands.
- A command must fail if the page shows it printing `error:`, and succeed otherwise.
"""

import argparse
import contextlib
import difflib
import os
import re
import signal
import subprocess
import sys
import tempfile
import threading
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from secrets import token_hex

COMMAND_SECONDS = 120
INHERITED = ("PATH", "TEAMLORE_", "npm_config_")

BLOCK = re.compile(
    r"^(?P<indent> *)(?P<fence>`{3,})(?P<info>[^`\n]*)\n(?P<body>.*?)^(?P=indent) {0,3}(?P=fence)`* *$",
    re.MULTILINE | re.DOTALL,
)
TITLE = re.compile(r'title="([\w.-]+)"')
ID = re.compile(r"\b([a-z]{3}_[0-9a-z]{12})\b")
LOCAL_SERVER = re.compile(r"http://(?:127\.0\.0\.1|localhost):\d+")
VARYING = {
    "<url>": LOCAL_SERVER,
    "<key>": re.compile(r"\btlk_\w+…?"),
    "<time>": re.compile(r"\b\d{4}-\d\d-\d\d(?:T[\d:.]+Z| \d\d:\d\d UTC)?"),
    "<duration>": re.compile(r"\b\d+(?:\.\d+)?m?s\b"),
    "<hash>": re.compile(r"\b[0-9a-f]{7,40}\b|(?<=v\d )[0-9a-f]{6}\b"),
}


class Mismatch(Exception):
    """The page says something that did not happen."""


@dataclass
class Command:
    line: int
    text: str
    output: list[str] = field(default_factory=list)


def read_commands(page: str) -> Iterator[Command]:
    for block in BLOCK.finditer(page):
        first_line = page.count("\n", 0, block.start("body")) + 1
        body = re.sub(f"(?m)^{block['indent']}", "", block["body"])
        if title := TITLE.search(block["info"]):
            end = token_hex()
            yield Command(first_line, f"cat >{title[1]} <<'{end}'\n{body}{end}")
        elif block["info"].strip() == "console":
            yield from read_session(body, first_line)


def read_session(body: str, first_line: int) -> list[Command]:
    commands: list[Command] = []
    for number, line in enumerate(body.splitlines(), first_line):
        if commands and commands[-1].text.endswith(("\\", "|")):
            commands[-1].text += "\n" + line
        elif line.startswith("$ "):
            commands.append(Command(number, line.removeprefix("$ ")))
        elif commands:
            commands[-1].output.append(line)
        else:
            raise Mismatch(f"{number}: a console block must start with `$ `")
    return commands


class Shell:
    """One bash process, so that a command sees the folder and the variables that earlier ones left."""

    def __init__(self, home: str) -> None:
        inherited = {name: value for name, value in os.environ.items() if name.startswith(INHERITED)}
        self._process = subprocess.Popen(
            ["bash", "--norc", "-o", "pipefail"],
            cwd=home,
            env={**inherited, "HOME": home, "LC_ALL": "C.UTF-8", "GIT_CONFIG_NOSYSTEM": "1"},
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            encoding="utf-8",
            start_new_session=True,
        )

    def run(self, command: Command, text: str) -> tuple[str, int]:
        """Returns the output and the exit status of `text`, which is the page's command with real ids."""
        stdin, stdout = self._process.stdin, self._process.stdout
        assert stdin and stdout
        end = token_hex()
        # A command that read standard input would swallow the line that marks its end.
        print(f'{{ {text}\n}} </dev/null\necho "{end}$?"', file=stdin, flush=True)
        timer = threading.Timer(COMMAND_SECONDS, self._kill)
        timer.start()
        output = ""
        try:
            for line in stdout:
                printed, ended, status = line.partition(end)
                output += printed
                if ended:
                    return output, int(status)
        finally:
            timer.cancel()
        raise Mismatch(f"{command.line}: this ended the shell, or took over {COMMAND_SECONDS} s\n$ {text}\n{output}")

    def close(self) -> None:
        self._kill()
        self._process.wait()

    def _kill(self) -> None:
        with contextlib.suppress(ProcessLookupError):
            os.killpg(self._process.pid, signal.SIGKILL)


def steady(lines: list[str]) -> str:
    """The text without what differs from one run to the next, except ids."""
    text = "\n".join(line.rstrip() for line in lines).strip("\n")
    for name, pattern in VARYING.items():
        text = pattern.sub(name, text)
    return text + "\n"


def with_real_ids(text: str, real_ids: dict[str, str]) -> str:
    return ID.sub(lambda found: real_ids.get(found[0], found[0]), text)


def match_output(expected: str, actual: str, real_ids: dict[str, str]) -> dict[str, str] | None:
    """Returns the real ids that the page's new ones stand for, or None if the output differs."""
    new_ids: set[str] = set()
    pattern = ""
    for line in expected.splitlines():
        if line.strip() == "…":
            pattern += r"(?:.*\n)*?"
            continue
        for part in ID.split(line):
            if not ID.fullmatch(part):
                pattern += ".*".join(map(re.escape, part.split("…")))
            elif part in real_ids:
                pattern += real_ids[part]
            elif part in new_ids:
                pattern += f"(?P={part})"
            else:
                new_ids.add(part)
                pattern += f"(?P<{part}>{part[:4]}[0-9a-z]{{12}})"
        pattern += r"\n"
    found = re.fullmatch(pattern, actual)
    return found.groupdict() if found else None


def check(commands: list[Command], shell: Shell, url: str) -> None:
    real_ids: dict[str, str] = {}
    for command in commands:
        text = LOCAL_SERVER.sub(url, with_real_ids(command.text, real_ids))
        output, status = shell.run(command, text)
        expected, actual = steady(command.output), steady(output.splitlines())
        new_ids = match_output(expected, actual, real_ids)
        if new_ids is None:
            shown = with_real_ids(expected, real_ids).splitlines()
            diff = difflib.unified_diff(shown, actual.splitlines(), "the page", "the output", lineterm="")
            raise Mismatch("\n".join([f"{command.line}: the output differs", f"$ {text}", *diff]))
        if (status != 0) != any(line.startswith("error:") for line in command.output):
            raise Mismatch(f"{command.line}: the exit status was {status}\n$ {text}\n{output}")
        real_ids |= new_ids


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("page", type=Path)
    parser.add_argument("url", help="the server, which takes the place of any local address in a command")
    arguments = parser.parse_args()
    try:
        commands = list(read_commands(arguments.page.read_text(encoding="utf-8")))
        if not commands:
            raise Mismatch("1: the page has no console block")
        with tempfile.TemporaryDirectory() as home, contextlib.closing(Shell(home)) as shell:
            check(commands, shell, arguments.url)
    except Mismatch as mismatch:
        sys.exit(f"{arguments.page}:{mismatch}")
    print(f"All {len(commands)} commands print what the page shows.")


if __name__ == "__main__":
    main()
