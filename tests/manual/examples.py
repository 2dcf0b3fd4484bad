"""Runs the examples of a page of the manual, and collects what they print."""

import contextlib
import io
import re
import shlex
import sys
from pathlib import Path

import bayesfit
from bayesfit import cli

# Blocks with a further word in their fence, as in "```text illustration", are neither run nor compared.
BLOCK = re.compile(r"^```(?P<kind>\w*)(?P<illustration> illustration)?\n(?P<body>.*?)^```", re.MULTILINE | re.DOTALL)
# A command that is meant to fail says so in a comment.
EXIT_CODE = re.compile(r"# exit code (\d+)$")


class Terminal(io.StringIO):
    def isatty(self):
        return True


def blocks(page, *kinds):
    return [block for block in BLOCK.finditer(page) if block["kind"] in kinds and not block["illustration"]]


def captured(function, *arguments, out):
    """The function's result, its standard output and its standard error."""
    with contextlib.redirect_stdout(out), contextlib.redirect_stderr(io.StringIO()) as err:
        return function(*arguments), out.getvalue(), err.getvalue()


def run_line(line, monkeypatch):
    """Yields what a pipeline of bayesfit, printf, cat and head shows on a terminal. It may be redirected to a file."""
    lexer = shlex.shlex(line, posix=True, punctuation_chars="|>")
    lexer.whitespace_split = True
    stages, text = [[]], ""
    for word in lexer:
        stages += [[word]] if word == ">" else [[]] if word == "|" else [[*stages.pop(), word]]
    for place, (program, *arguments) in enumerate(stages, 1):
        if program == "bayesfit":
            monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(text.encode()), encoding="utf-8"))
            code, text, err = captured(cli.run, arguments, out=Terminal() if place == len(stages) else io.StringIO())
            assert code == (int(stated[1]) if (stated := EXIT_CODE.search(line)) else 0), f"{line}\n{err}"
            assert "could not be drawn" not in err, line
            yield from (err, *err.splitlines())
        elif program == ">":
            Path(arguments[0]).write_text(text, encoding="utf-8")
            text = ""
        elif program == "printf":
            text = arguments[0].replace("\\n", "\n")
        elif program == "cat":
            text = Path(arguments[0]).read_text(encoding="utf-8")
        else:
            assert program == "head", f"{line}: only bayesfit, printf, cat and head can be run"
            text = "".join(text.splitlines(keepends=True)[: int(arguments[0].lstrip("-")) if arguments else 10])
    yield text


def run_block(block, names, monkeypatch):
    """Yields each command's standard error, the lines of that, and its standard output. `names` are Python's globals.

    The current folder must hold specs/, data/ and docs/figures/.
    """
    if block["kind"] == "python":
        _, out, err = captured(exec, block["body"], names, out=Terminal())
        yield from (err, *err.splitlines(), out)
    elif block["kind"] == "console":
        for line in block["body"].replace("\\\n", " ").splitlines():
            assert line.startswith("$ "), f"{line}: output goes in a text block, where it is compared"
            yield from run_line(line.removeprefix("$ "), monkeypatch)
    elif re.search(r"^data:", block["body"], re.MULTILINE):
        Path("specs/example.yaml").write_text(block["body"], encoding="utf-8")
        bayesfit.check("specs/example.yaml").start()


def run_page(page, monkeypatch):
    """Each output of the page's examples, with the place where its example ends."""
    names, examples = {"__name__": "__main__"}, blocks(page, "console", "python", "yaml")
    return [(block.end(), output) for block in examples for output in run_block(block, names, monkeypatch)]
