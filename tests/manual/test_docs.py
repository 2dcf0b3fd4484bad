"""Every example in the README and docs/ is run."""

import io
import os
import re
import shlex
import shutil
import sys
from pathlib import Path

import pytest
from support import ROOT, command

import bayesfit

PAGES = sorted([ROOT / "README.md", *ROOT.glob("docs/**/*.md")])
BLOCK = re.compile(r"^```(console|python|yaml)\n(.*?)^```", re.MULTILINE | re.DOTALL)


def run_line(line, monkeypatch):
    """A pipeline of bayesfit, printf, cat and head, perhaps redirected to a file."""
    lexer = shlex.shlex(line, posix=True, punctuation_chars="|>")
    lexer.whitespace_split = True
    stages, text = [[]], ""
    for word in lexer:
        stages += [[word]] if word == ">" else [[]] if word == "|" else [[*stages.pop(), word]]
    for program, *arguments in stages:
        if program == "bayesfit":
            monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(text.encode()), encoding="utf-8"))
            outcome = command(*arguments)
            assert outcome.code == 0, f"{line}\n{outcome.err}"
            assert "could not be drawn" not in outcome.err, line
            text = outcome.out
        elif program == ">":
            Path(arguments[0]).write_text(text, encoding="utf-8")
        elif program == "printf":
            text = arguments[0].replace("\\n", "\n")
        elif program == "cat":
            text = Path(arguments[0]).read_text(encoding="utf-8")
        else:
            assert program == "head", f"{line}: only bayesfit, printf, cat and head can be run"


def run_page(page, folder, monkeypatch):
    for name in ("specs", "data"):
        shutil.copytree(ROOT / name, folder / name)
    (folder / "docs/figures").mkdir(parents=True)
    monkeypatch.chdir(folder)
    names = {}
    for kind, body in BLOCK.findall(page.read_text(encoding="utf-8")):
        if kind == "python":
            exec(body, names)
        elif kind == "console":
            for line in re.findall(r"^\$ (.*)", body.replace("\\\n", " "), re.MULTILINE):
                run_line(line, monkeypatch)
        elif re.search(r"^data:", body, re.MULTILINE):
            (folder / "specs/example.yaml").write_text(body, encoding="utf-8")
            bayesfit.check("specs/example.yaml").start()


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.relative_to(ROOT).as_posix())
def test_examples_run(page, tmp_path, monkeypatch):
    run_page(page, tmp_path, monkeypatch)
    if os.environ.get("UPDATE_SNAPSHOTS"):
        shutil.copytree(tmp_path / "docs/figures", ROOT / "docs/figures", dirs_exist_ok=True)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.relative_to(ROOT).as_posix())
def test_links_lead_somewhere(page):
    prose = re.sub(r"```.*?```|`[^`\n]*`", "", page.read_text(encoding="utf-8"), flags=re.DOTALL)
    for target in re.findall(r"\]\((?!https?:)([^)#]+)[^)]*\)", prose):
        assert (page.parent / target).exists(), target


def test_every_spec_is_shown():
    manual = "".join(page.read_text(encoding="utf-8") for page in PAGES)
    assert [spec.name for spec in ROOT.glob("specs/*.yaml") if f"specs/{spec.name}" not in manual] == []
