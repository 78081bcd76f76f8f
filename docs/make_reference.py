"""Print docs/commands.md from the commands' own --help."""

from typer.testing import CliRunner

from user_memory.cli import COMMANDS, build_app

print("# Commands\n\nGenerated from `--help` by `make docs`.")
app = build_app()
for name in COMMANDS:
    shown = CliRunner().invoke(app, [name, "--help"], terminal_width=96).output
    print(f"\n## {name}\n\n```text\n{shown.rstrip()}\n```")
