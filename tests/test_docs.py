"""The manual's commands and code run, its links resolve, and its reference is current."""

import re
import runpy
import shlex
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
BLOCK = re.compile(r"^```(sh|python)\n(.*?)^```", re.MULTILINE | re.DOTALL)
reference = runpy.run_path(str(ROOT / "docs" / "generate_commands.py"))


def run_line(cli, line):
    program, *arguments = shlex.split(line, comments=True)
    if program != "lfstudio":
        assert program in ("make", "source", "uv"), line
    elif arguments[0] == "studio":
        command = cli.build_command(*arguments, "--no-browser")
        with subprocess.Popen(
            command, cwd=cli.directory, stdout=subprocess.PIPE, text=True
        ) as studio:
            try:
                assert any("http://127.0.0.1:" in output_line for output_line in studio.stdout)
            finally:
                studio.terminate()
    else:
        cli(*arguments)


@pytest.mark.parametrize("name", ["README.md", "docs/tutorial.md"])
def test_documented_commands_and_code_run(name, cli, gold, login):
    corpus, test = gold[::2], gold[1::10]
    corpus[["id", "text"]].to_csv(cli.directory / "messages.csv", index=False)
    examples = corpus[corpus.label != "other"].groupby("label").head(5)
    examples.to_csv(cli.directory / "examples.csv", index=False)
    test.to_csv(cli.directory / "test.csv", index=False)

    blocks = BLOCK.findall((ROOT / name).read_text(encoding="utf-8"))
    assert blocks
    for language, code in blocks:
        if language == "sh":
            for line in code.splitlines():
                run_line(cli, line)
        elif module := re.match(r"# (labeling_functions/\S+\.py)", code):
            (cli.directory / module[1]).write_text(code, encoding="utf-8")
        else:
            subprocess.run([sys.executable, "-c", code], cwd=cli.directory, check=True)


def test_command_reference_is_current():
    assert reference["PAGE"].read_text(encoding="utf-8") == reference["render_page"]()


def test_every_command_has_an_example_and_help_for_its_options():
    for arguments, command in reference["iter_commands"]():
        assert f"\b\n{arguments}" in re.sub(r"(?m)^ +", "", command.help), arguments
        assert [parameter.name for parameter in command.params if not parameter.help] == [], (
            arguments
        )


def test_no_summary_is_truncated_in_the_help(cli):
    for group in ([], ["intents"], ["review"]):
        commands = cli(*group, "--help").stdout.partition("Commands:")[2]
        assert commands.strip()
        assert "..." not in commands


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_relative_links_resolve(page):
    prose = re.sub(r"(?s)```.*?```|`[^`]*`", "", page.read_text(encoding="utf-8"))
    targets = re.findall(r"\]\((?!https?:)([^)#]+)", prose)
    assert [target for target in targets if not (page.parent / target).exists()] == []
