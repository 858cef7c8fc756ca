"""The manual's examples run, and its links lead somewhere."""

import os
import re
import subprocess
import sysconfig
from pathlib import Path

import pytest

import steadynet

ROOT = Path(__file__).parents[1]
PAGES = {
    path.relative_to(ROOT).as_posix(): path.read_text(encoding="utf-8")
    for path in sorted([*ROOT.glob("*.md"), *ROOT.glob("docs/*.md")])
}
FENCED = re.compile(r"^```(\w*)\n(.*?)^```$", re.MULTILINE | re.DOTALL)
# Other pages' shell blocks install things, or name files that the reader is to supply.
TUTORIAL = "docs/tutorial.md"


def run_shell(script):
    search = os.pathsep.join([sysconfig.get_path("scripts"), os.environ["PATH"]])
    done = subprocess.run(
        ["sh", "-ec", script],
        env=os.environ | {"PATH": search, "PYTHONUTF8": "1"},
        capture_output=True,
        encoding="utf-8",
    )
    assert done.returncode == 0, done.stderr
    return done.stdout + done.stderr


def wording(text):
    """The lines without their padding and numbers, which vary with the processor."""
    masked = re.sub(r"-?\d[\d,.]*(e-?\d+)?", "0", text)
    return {" ".join(line.split()) for line in masked.splitlines() if line.strip()}


def links(page):
    """The file and the anchor of each relative link."""
    for link in re.findall(r"\]\((?!\w+:)([^)]+)\)", FENCED.sub("", PAGES[page])):
        name, _, anchor = link.partition("#")
        yield ((ROOT / page).parent / (name or Path(page).name)).resolve(), anchor


def anchors(path):
    headings = re.findall(r"^#+ (.+)", FENCED.sub("", path.read_text(encoding="utf-8")), re.M)
    return {re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", [page for page in PAGES if "```python" in PAGES[page]])
def test_examples_run(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    names, printed = {"__name__": "__main__"}, ""
    for block in FENCED.finditer(PAGES[page]):
        language, code = block.groups()
        if language == "python":
            lines_above = PAGES[page].count("\n", 0, block.start(2))
            exec(compile("\n" * lines_above + code, ROOT / page, "exec"), names)
        elif page == TUTORIAL and language == "sh":
            printed = run_shell(code)
        elif page == TUTORIAL:
            assert wording(code) <= wording(printed), printed


@pytest.mark.parametrize("page", PAGES)
def test_links_lead_somewhere(page):
    broken = [
        (path, anchor)
        for path, anchor in links(page)
        if not path.exists() or (anchor and anchor not in anchors(path))
    ]
    assert not broken


def test_the_readme_leads_to_every_page():
    linked = {path for path, _ in links("README.md")}
    assert not {path.resolve() for path in ROOT.glob("docs/*.md")} - linked


def test_the_api_page_has_every_public_name():
    assert not set(steadynet.__all__) - set(re.findall(r"`(\w+)[`(]", PAGES["docs/api.md"]))
