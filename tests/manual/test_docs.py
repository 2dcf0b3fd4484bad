"""Every example in the README and docs/ is run, and every block of output is compared with what one of them prints."""

import os
import re
import shutil

import pytest
from support import ROOT, assert_snapshot

from manual.examples import BLOCK, blocks, run_page
from manual.outputs import expected

PAGES = sorted([ROOT / "README.md", *ROOT.glob("docs/**/*.md")])
RUN, OUTPUT, NOT_RUN = ("console", "python", "yaml"), ("text", "stan"), ("sh", "r")


def with_outputs(page, outputs):
    """The page, with what was printed in place of each block of output that disagrees with it."""
    for block in reversed(blocks(page, *OUTPUT)):
        body = expected(block["body"], outputs, is_exact=block["kind"] == "stan")
        page = page[: block.start("body")] + body + page[block.end("body") :]
    return page


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.relative_to(ROOT).as_posix())
def test_examples_print_what_the_page_shows(page, tmp_path, monkeypatch):
    for name in ("specs", "data"):
        shutil.copytree(ROOT / name, tmp_path / name)
    (tmp_path / "docs/figures").mkdir(parents=True)
    monkeypatch.chdir(tmp_path)
    text = page.read_text(encoding="utf-8")
    assert {block["kind"] for block in BLOCK.finditer(text)} <= {*RUN, *OUTPUT, *NOT_RUN}
    assert 2 * len(BLOCK.findall(text)) == text.count("```"), "A fence is indented, or has an unknown word."
    assert_snapshot(with_outputs(text, list(run_page(text, monkeypatch))), page)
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
