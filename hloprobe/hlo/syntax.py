"""The regular expressions that HLO text is made of.

One match reads a whole instruction, which is what keeps a Python parser near XLA's own speed.
Every repetition is possessive, so malformed text fails in linear time.
"""

import re

MAX_NESTING = 40

STRING = r'"(?:[^"\\]++|\\.)*+"'
COMMENT = r"/\*.*?\*/|//[^\n]*+"
SPACE = rf"\s*+(?:(?>{COMMENT})\s*+)*+"
NAME = r"[\w.\-]++"

# Where HLO starts among other text: a header, a table of sources, or a computation and its first instruction.
START = re.compile(
    r"HloModule[ \t]++[^\s,]++[ \t\r]*+(?:,|$|//|ENTRY\b|%?[\w.\-]++\s*+[({])|^FileNames\n1 "
    rf"|(?:^|(?<=R\"\())[ \t]*+(?:ENTRY\s++)?%?{NAME}[ \t]*+(?:\((?=[^\n]*->)[^\n]*|\n[ \t]*+)?\{{"
    rf"\s*+(?://[^\n]*+\s*+)*+(?:ROOT\s++)?%?{NAME}\s*+=\s*+(?:\(|{NAME}[\[(])",
    re.M,
)
# An instruction by itself, with its name or without.
LOOSE = re.compile(
    rf"^[ \t]*+((?:ROOT )?%?{NAME} = )?(?:[a-z]\w*+\[[\d,<=? ]*+\]\S*+|\(+[a-z]\w*+\[[^\n=]*\)) [a-z\-]++\(", re.M
)


def _contents(depth: int) -> str:
    """What stands between a pair of brackets."""
    plain = rf"[^()\[\]{{}}\"/]++|{STRING}|(?>{COMMENT})|/"
    pattern = rf"(?:{plain})*+"
    for _ in range(depth - 1):
        pattern = rf"(?:{plain}|[(\[{{]{pattern}[)\]}}])*+"
    return pattern


class Grammar:
    """Patterns for brackets nested up to `depth`. Deep ones are slow to compile, and rarely needed."""

    def __init__(self, depth: int) -> None:
        inside = _contents(depth)
        gap = r"[ ]++(?=[(\[{])|(?<=\])[ ]++(?=[-+\d]|true|false|inf|nan)"  # The second as in `literal=s32[] 1`.
        value = rf"(?:[^\s,()\[\]{{}}\"/]++|{STRING}|[(\[{{]{inside}[)\]}}]|(?<=\d),(?=\d)|{gap})++"
        attributes = rf"(?:{SPACE},{SPACE}{NAME}{SPACE}={SPACE}{value})*+"
        array = r"\w++\[[^\]\n]*+\]"
        layout = r"\{(?:[^{}\n]++|\{[^{}\n]*+\})*+\}"
        self.instruction = re.compile(
            rf"{SPACE}(ROOT\s++)?%?({NAME}){SPACE}={SPACE}"
            rf"({array}(?:\s*+{layout})?|b?\({inside}\))?{SPACE}"
            rf"({NAME})\s*+\(({inside})\)({attributes})(?!{SPACE},)",
            re.S,
        )
        self.attribute = re.compile(rf"{SPACE},{SPACE}({NAME}){SPACE}={SPACE}({value})", re.S)
        self.computation = re.compile(
            rf"{SPACE}(ENTRY\s{SPACE})?%?({NAME}){SPACE}"
            rf"(\({inside}\){SPACE}->{SPACE}(?:{array}(?:\{{[\d,]*+(?::[^{{}}\n]*+)?\}})?|b?\({inside}\)))?"
            rf"{SPACE}\{{",
            re.S,
        )


_grammars: dict[int, Grammar] = {}


def grammar(deep: bool = False) -> Grammar:
    depth = MAX_NESTING if deep else 4
    if depth not in _grammars:
        _grammars[depth] = Grammar(depth)
    return _grammars[depth]


def read_attributes(text: str, at: int = 0) -> tuple[dict[str, str], int]:
    """Reads `, key=value` pairs from `at`, and returns them with the place where they end."""
    found = {}
    while _COMMA.match(text, at):
        pair = grammar().attribute.match(text, at)
        if pair is None or text[pair.end() : pair.end() + 1] in ("{", "(", "["):
            pair = grammar(deep=True).attribute.match(text, at)
        if pair is None:
            break
        found[pair[1]] = pair[2]
        at = pair.end()
    return found, at


def unquote(text: str) -> str:
    """Undoes C escapes; XLA writes the bytes of non-ASCII names in octal."""
    if text[:1] == '"':
        text = text[1:-1]
    if "\\" not in text:
        return text
    return _ESCAPE.sub(_unescape, text.encode()).decode(errors="replace")


def _unescape(escape: re.Match[bytes]) -> bytes:
    code = escape[1]
    if code[:1] in b"01234567":
        return bytes([int(code, 8) & 255])
    return {b"n": b"\n", b"t": b"\t", b"r": b"\r"}.get(code, code)


_COMMA = re.compile(rf"{SPACE},", re.S)
_ESCAPE = re.compile(rb"\\([0-7]{1,3}|.)", re.S)
