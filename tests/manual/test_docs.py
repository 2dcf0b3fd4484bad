"""Every example in the README and docs/ is run, and every block of output is compared with what one of them prints."""

import os
import re
import shutil
from unittest import mock

import pytest
from support import ROOT, assert_snapshot

from bayesfit.compiler.plan import _PASSES
from bayesfit.terms.registry import SPECIAL
from manual.examples import BLOCK, blocks, run_page
from manual.outputs import GAP, expected

PAGES = sorted([ROOT / "README.md", *ROOT.glob("docs/**/*.md")])
RUN, OUTPUT, NOT_RUN = ("console", "python", "yaml"), ("text", "stan"), ("sh", "r")


@pytest.fixture
def registries():
    """The terms and passes that an example registers are gone after its page."""
    with mock.patch.dict(SPECIAL):
        yield
    _PASSES[:] = [entry for entry in _PASSES if entry[-1].__module__.startswith("bayesfit.")]


def with_outputs(page, outputs):
    """The page, with what was printed in place of each block that disagrees. An empty one gets the last output."""
    for block in reversed(blocks(page, *OUTPUT)):
        if block["body"].replace(GAP, "").strip():
            body = expected(block["body"], [output for _, output in outputs], is_exact=block["kind"] == "stan")
        else:
            body = [output for end, output in outputs if end < block.start() and output][-1]
        page = page[: block.start("body")] + body + page[block.end("body") :]
    return page


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.relative_to(ROOT).as_posix())
def test_examples_print_what_the_page_shows(page, tmp_path, monkeypatch, registries):
    for name in ("specs", "data"):
        shutil.copytree(ROOT / name, tmp_path / name)
    (tmp_path / "docs/figures").mkdir(parents=True)
    monkeypatch.chdir(tmp_path)
    text = page.read_text(encoding="utf-8")
    assert {block["kind"] for block in BLOCK.finditer(text) if not block["illustration"]} <= {*RUN, *OUTPUT, *NOT_RUN}
    assert 2 * len(BLOCK.findall(text)) == text.count("```"), "A fence is indented, or has an unknown word."
    assert_snapshot(with_outputs(text, run_page(text, monkeypatch)), page)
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
