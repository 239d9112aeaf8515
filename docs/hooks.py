"""MkDocs hooks. A link to a script in examples/ leads, on the site, to a page that shows it."""

import re
from pathlib import Path

from mkdocs.structure.files import File, InclusionLevel

EXAMPLES = Path(__file__).parent.parent / "examples"


def on_files(files, config):
    for script in sorted(EXAMPLES.glob("*.py")):
        page = f"# examples/{script.name}\n\n```python\n{script.read_text('utf-8')}```\n"
        address, unlisted = f"scripts/{script.stem}.md", InclusionLevel.NOT_IN_NAV
        files.append(File.generated(config, address, content=page, inclusion=unlisted))
    return files


def on_page_markdown(markdown, **_):
    return re.sub(r"\]\(\.\./examples/(\w+)\.py\)", r"](scripts/\1.md)", markdown)
