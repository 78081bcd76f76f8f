"""Claude Code's or Codex's own command as the chat model, under the user's login and with no key.

The command runs in an empty folder, without tools, hooks or a transcript. So our tools are
described in the prompt, and the model answers with its calls as JSON.
"""

import json
import os
import shutil
import signal
import subprocess
import tempfile
from abc import ABC, abstractmethod
from contextlib import suppress
from pathlib import Path
from typing import ClassVar

from user_memory.core.errors import ProviderError
from user_memory.core.records import Json, short_id
from user_memory.core.settings import Settings
from user_memory.core.text import one_line
from user_memory.language.secrets import redacted
from user_memory.models.endpoint import ProviderFaultError, ProviderUnavailableError

_CALLS_AS_JSON = """

You cannot call tools directly. Answer with one JSON object and nothing else, with all your calls \
in it: {"calls": [{"name": "TOOL", "arguments": {...}}]}. With nothing to record, answer \
{"calls": []}. These are the tools:
"""
_ABOUT_PROJECTS = """

This is a conversation with a coding agent, so there are two exceptions to skipping the \
assistant's claims. Record, about the project, a root cause that was found and could bite again, \
and a recommendation that the user accepted, each with its reason. Cite the user's message that it \
answers or that accepts it. Do not record what was merely done: the history has that."""
_COMPLAINT_CHARS = 200


def json_in(reply: str) -> Json | None:
    """Return the JSON object in a model's reply, which may have put a fence or words around it."""
    with suppress(ValueError, RecursionError):
        value: Json = json.loads(reply[reply.index("{") : reply.rindex("}") + 1])
        return value
    return None


class HostCommand(ABC):
    """A coding agent's headless command. Each call of `complete` runs it at most once."""

    provider: ClassVar[str]
    program: ClassVar[str]

    def __init__(self, settings: Settings, name: str | None, usage: dict[str, int]) -> None:
        self.usage = usage
        self.name, self._seconds = name or settings.model_name, settings.model_timeout

    def __str__(self) -> str:
        return f"{self.provider} ({self.name})" if self.name else self.provider

    def complete(self, messages: list[Json], tools: list[Json] | None = None) -> Json:
        """Return the assistant's next message, as `ChatModel.complete` does."""
        if tools and _all_calls_worked(messages):  # The model was told to make all calls at once.
            return {"role": "assistant", "content": "done"}
        instructions = "\n\n".join(str(m["content"]) for m in messages if m["role"] == "system")
        said = [message for message in messages if message["role"] != "system"]
        prompt = str(said[0]["content"]) if len(said) == 1 else _dialogue(said)
        if not tools:
            return {"role": "assistant", "content": self._ask(instructions, prompt)}
        described = json.dumps([tool["function"] for tool in tools])
        instructions += _ABOUT_PROJECTS if '"about"' in described else ""
        calls = self._calls_in(self._ask(instructions + _CALLS_AS_JSON + described, prompt))
        return {"role": "assistant", "content": "done"} | ({"tool_calls": calls} if calls else {})

    def _calls_in(self, reply: str) -> list[Json]:
        calls = (json_in(reply) or {}).get("calls")
        if not (isinstance(calls, list) and all(isinstance(call, dict) for call in calls)):
            raise ProviderError(f"{self} did not answer with the JSON asked for. Try again.")
        return [{"id": short_id(), "type": "function", "function": call} for call in calls]

    def _ask(self, instructions: str, prompt: str) -> str:
        program = shutil.which(self.program)
        if program is None:
            raise ProviderUnavailableError(
                f"PROVIDER={self.provider} needs the command `{self.program}`. Put it on the PATH."
            )
        with tempfile.TemporaryDirectory() as folder:
            # In a file, since a command line is short on Windows and can be seen by other users.
            path = Path(folder, "instructions.md")
            path.write_text(instructions or "Answer the user.", "utf-8")
            command = [program, *self._arguments(path)]
            command += ["--model", self.name] if self.name else []
            code, printed, errors = self._run(command, prompt, folder)
        reply, complaint = self._read(printed)
        if code or complaint or not reply:
            cause = one_line(
                redacted(complaint or errors.strip().rpartition("\n")[2] or "no reply")
            )
            raise ProviderUnavailableError(
                f"`{self.program}` failed ({cause[:_COMPLAINT_CHARS]}). Check that it is up to "
                "date, logged in and within its usage limit."
            )
        return reply

    def _run(self, command: list[str], prompt: str, folder: str) -> tuple[int, str, str]:
        # Below a hook, the host must not take this run for a part of that conversation.
        inherited = (
            "CLAUDECODE",
            "CLAUDE_PROJECT_DIR",
            "CLAUDE_CODE_ENTRYPOINT",
            "CODEX_THREAD_ID",
        )
        environment = {name: value for name, value in os.environ.items() if name not in inherited}
        try:
            process = subprocess.Popen(
                command,
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=subprocess.PIPE,
                cwd=folder,
                env=environment | {"MEMORY_CAPTURE": "off", "PWD": folder},
                encoding="utf-8",
                errors="replace",
                start_new_session=True,
            )
        except OSError as error:
            raise ProviderUnavailableError(f"`{self.program}` cannot be run ({error}).") from None
        with process:
            try:
                printed, errors = process.communicate(prompt, timeout=self._seconds)
            except subprocess.TimeoutExpired:
                raise ProviderFaultError(
                    f"`{self.program}` gave no answer in {self._seconds:g} s. Check that it is "
                    "logged in, or raise MODEL_TIMEOUT."
                ) from None
            finally:
                if process.returncode is None:
                    _end_with_children(process)
        return process.returncode, printed, errors

    @abstractmethod
    def _arguments(self, instructions: Path) -> list[str]:
        """Return the arguments that make the command answer the prompt on stdin, and no more."""

    @abstractmethod
    def _read(self, printed: str) -> tuple[str, str]:
        """Return the reply and the host's complaint, either of which may be empty."""

    def _count(self, usage: object) -> None:
        if isinstance(usage, dict):
            inputs = ("input_tokens", "cache_creation_input_tokens", "cache_read_input_tokens")
            taken, given = sum(usage.get(k) or 0 for k in inputs), usage.get("output_tokens") or 0
            self.usage["prompt_tokens"] += taken
            self.usage["completion_tokens"] += given
            self.usage["total_tokens"] += taken + given


def _end_with_children(process: subprocess.Popen[str]) -> None:
    """End the command and what it started, since npm's `codex` only launches the real program."""
    with suppress(ProcessLookupError):
        if os.name == "posix":
            os.killpg(process.pid, signal.SIGKILL)
        else:
            process.kill()


def _all_calls_worked(messages: list[Json]) -> bool:
    results = []
    for message in reversed(messages):
        if message["role"] != "tool":
            break
        results.append(json_in(str(message["content"])) or {})
    return bool(results) and all(result.get("ok") for result in results)


def _dialogue(messages: list[Json]) -> str:
    so_far = json.dumps(messages, ensure_ascii=False)
    return f"This JSON is the dialogue so far. Give only your next answer in it.\n{so_far}"


class ClaudeCommand(HostCommand):
    """`claude -p`. Its safe mode keeps the login, and turns off hooks, plugins and CLAUDE.md."""

    provider, program = "claude-code", "claude"

    def _arguments(self, instructions: Path) -> list[str]:
        return [
            *("--print", "--output-format=json", "--safe-mode", "--no-session-persistence"),
            *("--tools=", "--strict-mcp-config", "--disable-slash-commands"),
            *("--system-prompt-file", str(instructions)),
        ]

    def _run(self, command: list[str], prompt: str, folder: str) -> tuple[int, str, str]:
        # Claude Code would attach the file for each @path that a recorded prompt mentions.
        return super()._run(command, prompt.replace("@", "\\u0040"), folder)

    def _read(self, printed: str) -> tuple[str, str]:
        outcome = json_in(printed) or {}
        self._count(outcome.get("usage"))
        text = str(outcome.get("result") or "")
        return ("", text or "an error") if outcome.get("is_error") else (text, "")


# Each of these gives Codex's model a tool, or runs the user's own programs.
_CODEX_FEATURES = (
    *("hooks", "shell_tool", "unified_exec", "view_image", "image_generation", "multi_agent"),
    *("apps", "plugins", "tool_suggest", "browser_use", "computer_use", "goals", "sleep_tool"),
    *("memories", "shell_snapshot", "unbounded_connection_retries"),
)


class CodexCommand(HostCommand):
    """`codex exec`, with the user's login and model and without their MCP servers."""

    provider, program = "codex", "codex"

    def _arguments(self, instructions: Path) -> list[str]:
        settings = [f"features.{feature}=false" for feature in _CODEX_FEATURES]
        settings += [f"mcp_servers.{name}.enabled=false" for name in _codex_servers()]
        settings += ['web_search="disabled"', "project_doc_max_bytes=0", "notify=[]"]
        settings += ["agents.enabled=false", "skills.include_instructions=false"]
        settings.append(f"model_instructions_file={json.dumps(str(instructions))}")
        return [
            *("exec", "--json", "--ephemeral", "--skip-git-repo-check", "--sandbox=read-only"),
            *(word for setting in settings for word in ("-c", setting)),
        ]

    def _read(self, printed: str) -> tuple[str, str]:
        reply = complaint = ""
        for event in filter(None, map(json_in, printed.split("\n"))):
            item = event.get("item") or {}
            self._count(event.get("usage"))
            if item.get("type") == "agent_message":
                reply = str(item.get("text") or "")
            elif event.get("type") == "turn.failed":
                complaint = str((event.get("error") or {}).get("message") or "an error")
        return reply, complaint


def _codex_servers() -> list[str]:
    import tomllib

    folder = Path(os.environ.get("CODEX_HOME") or "~/.codex").expanduser()
    with suppress(OSError, ValueError, KeyError):
        return list(tomllib.loads((folder / "config.toml").read_text("utf-8-sig"))["mcp_servers"])
    return []


HOST_COMMANDS: dict[str, type[HostCommand]] = {"claude-code": ClaudeCommand, "codex": CodexCommand}
