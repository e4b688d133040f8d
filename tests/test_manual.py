"""What the manual names exists, and its programs run."""

import ast
import re
import subprocess
import sys
from functools import cache
from pathlib import Path

import pytest

ROOT = Path(__file__).parent.parent
PAGES = [
    ROOT / "README.md",
    ROOT / "compat_tests" / "README.md",
    *sorted(ROOT.glob("docs/**/*.md")),
]
SOURCE_DIRECTORIES = "wirebroker spark_examples tests compat_tests benchmarks tools fuzz examples"
each_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))


@cache
def source_files():
    return [path for name in SOURCE_DIRECTORIES.split() for path in (ROOT / name).rglob("*.py")]


def parse(path):
    return ast.parse(path.read_text())


class WithoutDocstrings(ast.NodeTransformer):
    def visit_Expr(self, node):
        return ast.Pass() if isinstance(node.value, ast.Constant) else node


@cache
def words_in_source():
    """Not those of comments, docstrings or tests, where an old name could linger."""
    words = {path.stem for path in source_files()}
    for path in source_files():
        if path.relative_to(ROOT).parts[0] != "tests":
            words.update(re.findall(r"\w+", ast.unparse(WithoutDocstrings().visit(parse(path)))))
    metrics = {word.removeprefix("wirebroker_") for word in words if word.startswith("wirebroker_")}
    enum_values = {word.lower() for word in words if word.isupper()}
    return words | metrics | {f"{name}_total" for name in metrics} | enum_values


def prose(page):
    return re.sub(r"(?ms)^```.*?^```", "", page.read_text())


def code_spans(page):
    return re.findall(r"`([^`\n]+)`", prose(page))


def anchors(page):
    headings = re.findall(r"(?m)^#+ (.*)", prose(page))
    return {re.sub(r"[^\w\- ]", "", each).lower().replace(" ", "-") for each in headings}


def defines(path, symbol):
    body = parse(path).body
    for name in symbol.split("."):
        found = [node for node in body if name in names_bound_by(node)]
        if not found:
            return False
        body = getattr(found[0], "body", [])
    return True


def names_bound_by(node):
    targets = getattr(node, "targets", [getattr(node, "target", None)])
    return [getattr(node, "name", None), *(getattr(each, "id", None) for each in targets)]


def python_blocks(page):
    return re.findall(r"(?ms)^```python\n(.*?)^```", (ROOT / "docs" / page).read_text())


@each_page
def test_links_lead_to_files_and_headings(page):
    broken = []
    for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", prose(page)):
        target = page.parent / path if path else page
        if not target.exists() or (anchor and anchor not in anchors(target)):
            broken.append(f"{path}#{anchor}")
    assert broken == []


@each_page
def test_a_linked_symbol_is_defined_in_the_file_that_it_links_to(page):
    files = dict(re.findall(r"(?m)^\[`(.+)`\]: (.+)", prose(page)))
    assert set(re.findall(r"\[`([^`]+)`\](?![(:])", prose(page))) == set(files)
    assert [name for name, path in files.items() if not defines(page.parent / path, name)] == []


@each_page
def test_source_paths_exist(page):
    files = [f"/{path.relative_to(ROOT).as_posix()}" for path in source_files()]
    named = [each for each in code_spans(page) if re.fullmatch(r"[a-z_][\w/]*(\.py|/)", each)]
    missing = {each for each in named if not any(f"/{each}" in file for file in files)}
    assert missing == set()


@pytest.mark.slow
@each_page
def test_python_names_are_in_the_source(page):
    spans = (re.match(r"([\w.]+)(\(.*\)|=)?$", each) for each in code_spans(page))
    names = {name for span in spans if span for name in span[1].split(".")}
    python_names = {name for name in names if re.match(r"[A-Z][a-z]|[a-z]+_[a-z]", name)}
    assert python_names - words_in_source() == set()


@each_page
def test_make_targets_and_modules_exist(page):
    text, makefile = page.read_text(), (ROOT / "Makefile").read_text()
    for target in re.findall(r"(?m)(?:^|`)make ([a-z-]+)", text):
        assert f"\n{target}:" in makefile
    for module in re.findall(r"python3? -m (\w+\.[\w.]*\w)", text):
        path = ROOT / module.replace(".", "/")
        assert path.with_suffix(".py").exists() or (path / "__main__.py").exists(), module


def test_the_index_lists_every_page():
    listed = set(re.findall(r"\]\((.+?\.md)\)", (ROOT / "docs" / "README.md").read_text()))
    assert listed == {
        each.relative_to(ROOT / "docs").as_posix() for each in ROOT.glob("docs/*/*.md")
    }


def test_the_pages_that_the_source_names_exist():
    text = "\n".join(path.read_text() for path in source_files())
    named = set(re.findall(r"docs/[\w/-]+\.md", text))
    assert named
    assert [each for each in named if not (ROOT / each).exists()] == []


def run_python(*arguments, cwd):
    done = subprocess.run(
        [sys.executable, *arguments], cwd=cwd, capture_output=True, text=True, timeout=200
    )
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "output"),
    [("record", ""), ("failover", "None 1\n"), ("rebalance", ""), ("transaction", "")],
)
def test_a_walkthrough_shows_what_it_says(tmp_path, name, output):
    (program,) = python_blocks(f"learn/{name}.md")
    assert "assert " in program
    assert run_python("-c", program, cwd=tmp_path) == output


@pytest.mark.slow
def test_the_recipes_pass(tmp_path):
    (tmp_path / "test_recipes.py").write_text("\n\n".join(python_blocks("use/recipes.md")))
    assert "4 passed" in run_python("-m", "pytest", "-q", cwd=tmp_path)
