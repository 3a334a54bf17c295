"""docs/cli.md is the real help. Run this file to rewrite it."""

from pathlib import Path

from typer.testing import CliRunner

from burnish.cli import app

PAGE = Path(__file__).parents[2] / "docs" / "cli.md"
OPENING = """\
# Commands

Results go to standard output and progress to standard error. This page is generated from `--help`.
"""


def reference():
    blocks = [OPENING]
    for words in ([], *([command.callback.__name__] for command in app.registered_commands)):
        text = CliRunner().invoke(app, [*words, "--help"], prog_name="burnish", terminal_width=116).output
        blocks.append(f"## {' '.join(['burnish', *words])}\n\n```text\n{text.strip()}\n```\n")
    return "\n".join(blocks)


def test_the_page_is_the_real_help():
    assert PAGE.read_text() == reference()


if __name__ == "__main__":
    PAGE.write_text(reference())
