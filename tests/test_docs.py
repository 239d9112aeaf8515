"""The manual's examples run, its links lead somewhere, and its references are complete."""

import inspect
import re
import shlex
import shutil
from pathlib import Path

import pytest

import fitproof as fp
from fitproof.cli import application, main

ROOT = Path(__file__).parent.parent
DOCS = ROOT / "docs"
PAGES = [*sorted(ROOT.glob("README*.md")), *sorted(DOCS.glob("*.md"))]
RUN_BY_THEIR_OWN_TESTS = {"distributions.md"}
app = application()
COMMANDS = [name for name in app if not name.startswith("-")]
# Users receive these and never build them, so their docstrings list attributes.
RECEIVED = {
    "Certificate",
    "CrossValidation",
    "Fit",
    "Path",
    "Solution",
    "InfeasibleError",
    "UnboundedError",
}


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", page.read_text("utf-8"), re.DOTALL | re.M)


def commands_on_examples(page):
    """The commands that a reader can run as they stand, as their data comes with the project."""
    lines = "".join(blocks(page, "sh")).splitlines()
    typed = [line for line in lines if line.startswith("fitproof ") and "examples/" in line]
    return [shlex.split(line, comments=True)[1:] for line in typed]


def each(pages):
    return pytest.mark.parametrize("page", pages, ids=lambda page: page.name)


@pytest.fixture
def readers_folder(tmp_path, monkeypatch):
    shutil.copytree(ROOT / "examples", tmp_path / "examples")
    monkeypatch.chdir(tmp_path)


@each([p for p in PAGES if blocks(p, "python") and p.name not in RUN_BY_THEIR_OWN_TESTS])
@pytest.mark.usefixtures("readers_folder")
def test_the_python_blocks_run_in_order(page):
    names = {"__name__": "manual"}
    for number, block in enumerate(blocks(page, "python"), 1):
        exec(compile(block, f"{page.name}, block {number}", "exec"), names)


@each([page for page in PAGES if commands_on_examples(page)])
@pytest.mark.usefixtures("readers_folder")
def test_the_commands_run_in_order(page):
    for arguments in commands_on_examples(page):
        assert main(arguments) == 0, arguments


@each(PAGES)
def test_links_lead_to_files(page):
    targets = re.findall(r"\]\(([\w./-]+\.\w+)[#)]", page.read_text("utf-8"))
    assert [target for target in targets if not (page.parent / target).exists()] == []


@pytest.mark.parametrize("readme", ["README.md", "README.zh.md"])
def test_the_readme_leads_to_every_page(readme):
    text = (ROOT / readme).read_text("utf-8")
    assert [page.name for page in DOCS.glob("*.md") if f"(docs/{page.name})" not in text] == []


def options_in_the_manual(command):
    text = (DOCS / "commands.md").read_text("utf-8")
    sections = dict(part.split("\n", 1) for part in text.split("\n## ")[1:])
    rows = (sections["Shared options"] + sections[command]).splitlines()
    cells = [row.split("|") for row in rows if row.startswith("| `-")]
    named = "".join(row[1] for row in cells if f"`{command}`" not in row[3])
    return set(re.findall(r"`(-[\w-]+)`", named)) - {"--help"}


@pytest.mark.parametrize("command", [name for name in COMMANDS if name != "completion"])
def test_the_manual_lists_exactly_a_commands_options(command):
    arguments = app[command].assemble_argument_collection()
    names = {name for argument in arguments if argument.show for name in argument.names}
    assert options_in_the_manual(command) == {name for name in names if name.startswith("-")}


def test_every_public_name_is_in_the_reference():
    listed = re.findall(r"^::: fitproof\.(\S+)", (DOCS / "api.md").read_text("utf-8"), re.M)
    public = {
        *fp.__all__,
        *(f"families.{name}" for name in fp.families.__all__),
        *(f"estimators.{name}" for name in fp.estimators.__all__),
    }
    # The module is listed class by class, without their abstract base.
    assert public - set(listed) == {"families", "families.Family"}


def parameters_of(thing):
    has_none = inspect.ismodule(thing) or (
        inspect.isclass(thing) and not inspect.isfunction(thing.__init__)
    )
    return set() if has_none else set(inspect.signature(thing).parameters)


def documented(docstring, section):
    """The names that a NumPy-style section describes."""
    found = re.search(rf"^{section}\n-+\n(.*?)(?=^\w+\n-+$|\Z)", docstring, re.DOTALL | re.M)
    heads = re.findall(r"^([\w*][\w*, ]*)", found[1] if found else "", re.M)
    return {name.strip("* ") for head in heads for name in head.split(",")}


@pytest.mark.parametrize("name", fp.__all__)
def test_every_public_name_has_a_numpy_style_docstring(name):
    thing = getattr(fp, name)
    docstring = inspect.cleandoc(thing.__doc__ or "")
    assert docstring.partition("\n\n")[0].endswith("."), "It starts with a summary."
    if name in RECEIVED:
        assert documented(docstring, "Attributes")
    else:
        assert documented(docstring, "Parameters") == parameters_of(thing)


def test_the_version_is_the_projects():
    assert f'version = "{fp.__version__}"' in (DOCS.parent / "pyproject.toml").read_text("utf-8")
