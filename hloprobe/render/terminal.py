"""Draws an answer as plain text."""

import re
import textwrap

from hloprobe.render.blocks import Answer, Block, Code, Paragraph, Patch, SourceLine, Table
from hloprobe.render.text import indented, joined, table
from hloprobe.wording import count

MAX_PATCH_LINES = 10


def answer_lines(answer: Answer, verbose: bool = False) -> list[str]:
    paragraphs = [[answer.lead], *answer.body, *(answer.details if verbose else [])]
    ending = []
    if step := answer.next_step:
        ending = [f"{step.label + ':':<8}{step.command}" + (f"   # {step.purpose}" if step.purpose else "")]
    return joined([*(paragraph_lines(paragraph, verbose) for paragraph in paragraphs), notes(answer.notes), ending])


def paragraph_lines(paragraph: Paragraph, verbose: bool = False) -> list[str]:
    """A paragraph about a line of the user's is indented."""
    indent = "  " if paragraph and isinstance(paragraph[0], SourceLine | Patch) else ""
    return [(indent + line).rstrip() for block in paragraph for line in _lines(block, verbose)]


def notes(warnings: list[str]) -> list[str]:
    return [f"Note: {warning}" for warning in warnings]


def _lines(block: Block, verbose: bool) -> list[str]:
    if isinstance(block, Table):
        return table(block.header, block.rows, block.right) if block.rows else []
    if isinstance(block, Code):
        return indented(block.text, "    ")
    if isinstance(block, Patch):
        return block.text.splitlines() if verbose else _abridged(block)
    return [f"{block.place}   {block.code}"] if isinstance(block, SourceLine) else [block]


def _abridged(patch: Patch) -> list[str]:
    """Returns the lines that change, without blank ones, imports and the bodies of new helpers."""
    short = patch.text if patch.shows_helpers else re.sub(r"(?m)^(\+def .*:)\n(\+( +.*)?\n)+", r"\1 ...\n", patch.text)
    changed: list[str] = []
    for block in re.findall(r"(?m)(?:^[-+](?!-- a/|\+\+ b/).*\n)+", short):
        lines = [line for line in block.splitlines() if not re.match(r".(import |\s*$)", line)]
        code = textwrap.dedent("\n".join(line[1:] for line in lines)).splitlines()
        changed += (f"{line[0]} {text}" for line, text in zip(lines, code, strict=True))
    shown = changed[:MAX_PATCH_LINES]
    return shown + ([f"and {count(len(changed) - len(shown), 'more line')}"] if len(changed) > len(shown) else [])
