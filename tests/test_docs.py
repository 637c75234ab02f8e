"""The manual names only files that exist, so a move cannot leave it behind."""

import re

import pytest
from paths import ROOT

PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted((ROOT / "docs").rglob("*.md"))]
SOURCE_PATH = r"(?:actors|benchmarks|config|kernels|messages|model|scripts|tests|third_party)/[\w./-]*"


def anchors_of(page):
    headings = re.findall(r"^#+ (.*)$", page.read_text(), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def leads_somewhere(page, link):
    path, _, anchor = link.partition("#")
    target = page.parent / path if path else page
    return target.exists() and (not anchor or anchor in anchors_of(target))


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_its_paths_and_links_exist(page):
    text = page.read_text()
    assert [path for path in re.findall(f"`({SOURCE_PATH})`", text) if not (ROOT / path).exists()] == []
    assert [link for link in re.findall(r"\]\(([^):]+)\)", text) if not leads_somewhere(page, link)] == []


def test_the_files_that_a_request_passes_through_exist():
    section = (ROOT / "docs/architecture.md").read_text().split("### The files that it passes through")[1]
    names = re.findall(r"`([\w/]+\.[ch]pp)`", section.split("###")[0])
    assert len(names) > 20
    folder = ROOT
    for name in names:
        file = ROOT / name if "/" in name else folder / name
        assert file.exists()
        folder = file.parent
