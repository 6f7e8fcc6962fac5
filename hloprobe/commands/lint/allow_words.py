"""The words that a list of supported ops may use."""

import re

from hloprobe.hlo import ops

# These match a title or a key after `plain`.
OP_TITLE = re.compile(
    r"(supported |allowed )?((stable|m)?hlo |xla )?(op|opcode|operator|operation|instruction)s?( name)?"
    r"|name|(stable)?hlo"
)
TYPE_TITLE = re.compile(r"(supported |allowed )?(data ?|element |input |output )?(d?types?|precisions?)")
MARK_TITLE = re.compile(r"(is )?(support(ed)?( status)?|status|allowed|enabled|available|implemented)")
NOTE_TITLE = re.compile(
    r"notes?|comments?|description|remarks?|category|group|id|index|link|url|owner"
    r"|target|device|backend|accelerator|version|schema|date"
)
LIST_KEY = re.compile(
    r"(?=.)((un|not )?supported|(dis)?allow(ed)?|deny|denied|block(ed)?|excluded?)? ?(ops|operators|operations|list)?"
)
NEGATIVE = re.compile(
    r"\b(un(support|implement|availab)|disa(llow|ble)|den[yi]|block|exclu|except|missing|planned|partial|todo|wip"
    r"|fallback|(not|no|never|non)\b)",
    re.I,
)

_YES = {"yes", "y", "true", "1", "1.0", "supported", "ok", "full", "done", "implemented", "x", "✓", "✔", "✅"}
_NO = {"no", "n", "false", "0", "0.0", "unsupported", "not supported", "not yet", "-", "✗", "✘", "❌"}
_TYPE = re.compile(r"pred|bool|i1|tf32|bf(?:loat)?16|(?:[suifc]|ui|si|u?int|float|fp|complex)\d+(?:_?e\dm\d\w*)?", re.I)
_OP_ALIASES = {
    "dot-general": "dot",
    "broadcast-in-dim": "broadcast",
    "case": "conditional",
    "if": "conditional",
    "optimization-barrier": "opt-barrier",
    "top-k": "topk",
}


class Unclear(Exception):
    """Says what is ambiguous, and how to settle it."""


def plain(title: str) -> str:
    """`Supported?`, `op_name` and `opName` as plain words."""
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z][a-z])", " ", re.sub(r"\((s|y(es)?/no?)\)", "", title, flags=re.I))
    return " ".join(re.findall(r"[^\W_]+", spaced.lower()))


def op_name(written: str) -> str:
    name = re.sub(r"^(stablehlo|mhlo|chlo|hlo|xla)(\.|::)", "", written.strip().strip("\"'`*").strip().lower())
    name = re.sub(r"[\s_]+", "-", name)
    return _OP_ALIASES.get(name, name)


def checked_op(written: str, may_be_unknown: bool) -> str:
    """An op that we do not know may be a newer XLA's. But it may also be a heading, or a verdict on its neighbour."""
    op = op_name(written)
    is_plausible = may_be_unknown and " " not in written and not NEGATIVE.search(op.replace("-", " "))
    if op not in ops.KNOWN and not (is_plausible and re.fullmatch(r"[a-z][a-z0-9-]*", op)):
        raise Unclear(f"`{written[:60]}` is not the name of an op. Start a remark with #, or give the list a header.")
    return op


def type_name(written: str) -> str | None:
    if not _TYPE.fullmatch(written):
        return None
    name = written.lower().replace("_", "")
    if name in ("bool", "i1"):
        return "pred"
    for pattern, short in (("bfloat", "bf"), ("float|fp", "f"), ("uint|ui", "u"), ("int|si|i", "s"), ("complex", "c")):
        name = re.sub(rf"^({pattern})(?=\d)", short, name)
    return name


def types_in(text: str) -> set[str]:
    """Empty for any type."""
    written = [word for word in re.split(r"[\s,;|/'\"()\[\]]+", text) if word]
    if [word.lower() for word in written] in (["any"], ["all"], ["*"]):
        return set()
    if odd := next((word for word in written if not type_name(word)), None):
        raise Unclear(f"`{odd[:40]}` is not a type. Write types as f32, bf16 or s8, or leave them out to allow any.")
    return set(filter(None, map(type_name, written)))


def is_mark(written: str) -> bool:
    return _mark(written) in _YES | _NO


def says_yes(mark: str) -> bool:
    """An empty cell does not."""
    if mark and not is_mark(mark):
        raise Unclear(f"we cannot tell whether `{mark[:40]}` means supported. Write yes or no.")
    return _mark(mark) in _YES


def check_marks(marks: set[str]) -> None:
    agreeing = sorted({_mark(mark) for mark in marks if says_yes(mark)})
    if "x" in agreeing and len(agreeing) > 1:
        other = next(mark for mark in agreeing if mark != "x")
        raise Unclear(f"beside `{other}`, we cannot tell whether `x` means supported. Write yes or no.")


def is_prose(line: str) -> bool:
    """Whether it is a title, and no op with its types."""
    own = re.findall(r"[\w.:-]+", line.lstrip("-*• "))
    starts_with_an_op = any(op_name(" ".join(own[:n]).rstrip(":")) in ops.KNOWN for n in (1, 2, 3))
    return not starts_with_an_op and (line.endswith(":") or sum(not type_name(word) for word in own) > 1)


def check_title(line: str) -> None:
    if NEGATIVE.search(line):
        raise Unclear(f"the title `{line.strip()[:60]}` suggests ops that are not supported. List those that are.")
    if op_name(line.split()[0]) in ops.KNOWN:
        raise Unclear(f"`{line.strip()[:60]}` stands above the header. Move it below.")


def check_note(note: str, op: str) -> None:
    if NEGATIVE.search(note):
        raise Unclear(f"`{op}` has the note `{note[:40]}`. Add a column `supported`, with yes or no.")


def _mark(written: str) -> str:
    return " ".join(written.lower().replace("\ufe0f", "").split())
