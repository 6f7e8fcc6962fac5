"""What each rule for an edit gives."""

import ast
from dataclasses import dataclass

from hloprobe.interventions import SourceEdit
from hloprobe.patch.texts import Insert
from hloprobe.program.source_files import SourceFile
from hloprobe.study.usage import Usage

# An edit with no sign of its fault in the program is expected to save this share of what it touches.
HUNCH = 0.3
# Temporaries of this size leave any cache, so fewer of them may also be faster.
UNCACHED_BYTES = 32_000_000


@dataclass(frozen=True)
class Choice:
    """One way to edit one place."""

    edit: SourceEdit
    inserts: list[Insert]

    @classmethod
    def at(
        cls,
        file: SourceFile,
        node: ast.expr | ast.stmt,
        title: str,
        explanation: str,
        inserts: list[Insert],
        caution: str = "",
    ) -> "Choice":
        return cls(SourceEdit(title, file.place(node), node.col_offset, explanation, caution), inserts)


@dataclass(frozen=True)
class Site:
    choices: list[Choice]  # The mildest first.
    promise: float  # The share of the time, or the bytes, that it might save.


def promise_of_fewer_temporaries(usage: Usage, for_memory: bool) -> float:
    if for_memory:
        return usage.bytes + 1  # What is small at this peak may hold the next one.
    return HUNCH * usage.share if usage.bytes >= UNCACHED_BYTES else 0.0
