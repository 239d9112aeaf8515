"""From a document to its files."""

import os
from collections.abc import Callable
from importlib import import_module
from pathlib import Path

from fitproof.display.document import Document, Section
from fitproof.display.language import language, say
from fitproof.display.typeset import cleaned, names_like_numbers, words
from fitproof.errors import InputError
from fitproof.files import as_path, write_atomically
from fitproof.report.pictures import Folder

_FORMATS = {".html": "page", ".htm": "page", ".docx": "word", ".tex": "latex", ".md": "markdown"}


def format_of(path: Path) -> str:
    """The module that writes this kind of file."""
    if path.suffix.lower() not in _FORMATS:
        raise InputError(
            say(
                f"A report is a file that ends in .html, .docx, .tex or .md, not {str(path)!r}.",
                f"报告的文件扩展名必须是 .html、.docx、.tex 或 .md，不能是 {str(path)!r}。",
            )
        )
    return _FORMATS[path.suffix.lower()]


def write_report(build: Callable[[], Document], path: object, lang: str) -> None:
    """No file is touched until the whole report is ready in memory."""
    target = as_path(path)
    module = import_module(f"fitproof.report.{format_of(target)}")
    with language(lang):
        document = build()
        _refuse_source(document, target)
        blocks = (block for section in document.sections for block in section.blocks)
        kept = names_like_numbers([document.title], blocks)
        sections = [
            Section(words(section.title), [cleaned(block, kept) for block in section.blocks])
            for section in document.sections
        ]
        figures = Folder(target)
        content = module.render(Document(words(document.title), sections), figures)
    figures.write()
    write_atomically(target, content)


def _refuse_source(document: Document, target: Path) -> None:
    sources = (section.source for section in document.sections if section.source is not None)
    if os.path.isfile(target) and any(s.exists() and s.samefile(target) for s in sources):
        raise InputError(
            say(
                f"The report would overwrite {str(target)!r}, which the data was read from. "
                "Choose another name.",
                f"报告会覆盖数据文件 {str(target)!r}。请换一个文件名。",
            )
        )
