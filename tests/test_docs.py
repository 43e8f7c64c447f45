"""The manual's samples run and print what it shows, and its links lead somewhere.

A block without a language shows what the block just before it prints: a `python` sample, or a `py` excerpt of
the example that the page named last. It may be part of the output, and `...` stands for any text.
A `console` block has commands after `$ `, each followed by what it prints and by what is typed at its prompt.
"""

import re
import shlex
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
BLOCK = re.compile(r"^```(?P<language>\w*)\n(?P<text>.*?)^```\n+", re.MULTILINE | re.DOTALL)
END_OF_SAMPLE = "-- end of sample --"


def blocks(page, language):
    """Each block in that language, with the output that is shown for it or else an empty text."""
    text = page.read_text("utf-8")
    for block in BLOCK.finditer(text):
        if block["language"] == language:
            after = BLOCK.match(text, block.end())
            yield block, after["text"] if after and not after["language"] else ""


def prose(page):
    return BLOCK.sub("", page.read_text("utf-8"))


def printed_by(script, folder):
    done = subprocess.run([sys.executable, script], cwd=folder, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done.stdout


def is_shown_in(printed, shown):
    pattern = ".*".join(map(re.escape, re.split(r"(?:\n *)?\.\.\.", shown)))
    return re.search(f"^{pattern}", printed, re.MULTILINE | re.DOTALL) is not None


def pages_with(language):
    pages = [page for page in PAGES if any(blocks(page, language))]
    return pytest.mark.parametrize("page", pages, ids=lambda page: page.name)


@pages_with("python")
def test_samples_run_in_order_and_print_what_is_shown(page, tmp_path, device):
    samples = list(blocks(page, "python"))
    script = tmp_path / "samples.py"
    script.write_text("".join(f"{code['text']}\nprint({END_OF_SAMPLE!r})\n" for code, _ in samples), "utf-8")
    for printed, (_, shown) in zip(
        printed_by(script, tmp_path).split(f"{END_OF_SAMPLE}\n"), samples, strict=False
    ):
        assert is_shown_in(printed, shown), f"The page shows:\n{shown}\nThe sample prints:\n{printed}"


@pages_with("py")
def test_examples_print_what_is_shown(page, tmp_path, device):
    for excerpt, shown in blocks(page, "py"):
        if shown:
            *_, example = re.findall(r"examples/\w+\.py", excerpt.string[: excerpt.start()])
            printed = printed_by(ROOT / example, tmp_path)
            assert is_shown_in(printed, shown), f"The page shows:\n{shown}\n{example} prints:\n{printed}"


@pages_with("console")
def test_commands_print_what_is_shown(page, tmp_path):
    (tmp_path / "examples").symlink_to(ROOT / "examples")
    for block, _ in blocks(page, "console"):
        for command, shown in re.findall(r"^\$ (.*)\n((?:(?!\$ ).*\n)*)", block["text"], re.MULTILINE):
            program, *arguments = shlex.split(command)
            words = [sys.executable, "-m", program] if program == "dualimpl" else [program]
            typed = "".join(re.findall(r"^\(debug\) (.*\n)", shown, re.MULTILINE))
            done = subprocess.run(
                [*words, *arguments], cwd=tmp_path, input=typed, capture_output=True, text=True
            )
            assert is_shown_in(done.stdout, shown), (
                f"The page shows:\n{shown}\n{command} prints:\n{done.stdout}"
            )


@pytest.mark.parametrize(
    ("shown", "verdict"),
    [("b = 2\n", True), ("a = 1\n  ...\nc = 3\n", True), ("a = 1\nc = 3\n", False), ("b =\n", False)],
)
def test_shown_output_must_be_whole_lines_in_order(shown, verdict):
    assert is_shown_in("a = 1\nb = 2\nc = 3\n", shown) is verdict


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_to_files_and_headings(page):
    for file, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", prose(page)):
        target = page.parent / file if file else page
        assert target.exists()
        if anchor:
            headings = re.findall(r"^#+ (.*)", prose(target), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", one).lower().replace(" ", "-") for one in headings], file
