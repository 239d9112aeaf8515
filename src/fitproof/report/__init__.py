"""Lay a result's document out as HTML, Word, LaTeX or Markdown."""

from fitproof.report.writing import format_of, write_report

__all__ = ["format_of", "write_report"]
