"""The manual agrees with the repository: its example script, links and source paths."""

import re
from pathlib import Path

import pytest

REPOSITORY_ROOT = Path(__file__).parent.parent
PAGE_PATHS = sorted([*REPOSITORY_ROOT.glob("*.md"), *REPOSITORY_ROOT.glob("docs/**/*.md")])


def read_text(path):
    return (REPOSITORY_ROOT / path).read_text(encoding="utf-8")


def read_heading_anchors(path):
    headings = re.findall(r"^#+ (.+)$", read_text(path), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def test_onnx_script_equals_the_tested_example():
    code_blocks = re.findall(r"```python\n(.*?)```", read_text("docs/reference/models.md"), re.DOTALL)
    assert code_blocks == [read_text("tests/support/onnx_example.py")]


@pytest.mark.parametrize("page_path", PAGE_PATHS, ids=lambda path: path.name)
def test_relative_links_resolve(page_path):
    for target, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", read_text(page_path)):
        target_path = page_path.parent / target if target else page_path
        assert target_path.exists()
        assert not anchor or anchor in read_heading_anchors(target_path)


def test_architecture_names_existing_paths():
    paths = re.findall(r"`((?:app|model|tests)/[\w/.]*)`", read_text("docs/architecture.md"))
    assert paths
    assert [path for path in paths if not (REPOSITORY_ROOT / path).exists()] == []
