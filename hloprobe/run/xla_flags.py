"""The words of XLA_FLAGS, and which of them can touch a file."""

import re

from hloprobe.errors import HloprobeError

_WORD = re.compile(r"""-[\w-]*=(?:'[^']*'?|"(?:\\.|[^"\\])*"?)|\S+""")
_FLAG = re.compile(r"--?(\w+)(?:=(.*))?", re.S)
_OF_FILES = re.compile(r"dump|file|path|dir|_to$|_from$|cache|plugin|load|proto|options|_ir|ptx|tool", re.I)
_PLAIN_VALUE = re.compile(r"[\w,+-]*|-?\d*\.\d+(e-?\d+)?")


def words(written: str) -> list[str]:
    return _WORD.findall(written)


def as_typed(written: str) -> list[str]:
    """The flags of one --flag, whose dashes and quotes are optional."""
    given = ["--" + part.strip().lstrip("-") for part in re.split(r"\s+(?=--)", written.strip())]
    return [re.sub(r"=([\"'])(.*)\1$", r"=\2", flag) for flag in given]


def checked(written: str) -> str:
    """XLA stops reading at a word with no dash, so every setting would silently be the baseline."""
    if odd := next((word for word in words(written) if not word.startswith("-")), None):
        raise HloprobeError(
            f"XLA_FLAGS holds `{odd[:60]}`, which has no dash. XLA ignores it and all that follows, our flags too."
            " Write each flag as --name=value, with quotes around a value that has spaces."
        )
    return written


def is_harmless(word: str) -> bool:
    """Whether it surely loads and writes no file."""
    flag = _FLAG.fullmatch(word)
    if flag and flag[1] == "xla_disable_hlo_passes":
        return re.fullmatch(r'[\w,:.-]*|"[\w ,:.-]*"', flag[2] or "") is not None
    return bool(flag and not _OF_FILES.search(flag[1]) and _PLAIN_VALUE.fullmatch(flag[2] or ""))


def without_paths(written: str) -> str:
    """For a text that is handed to others."""

    def is_a_path(word: str) -> bool:
        name, _, value = word.partition("=")
        names_a_file = re.search(r"(file(name)?|path|dir|_to|_from)$", name) and value not in ("true", "false")
        return bool("_dump_" in name or names_a_file or re.search(r"[/\\~]", value))

    return " ".join(word for word in words(written) if not is_a_path(word))
