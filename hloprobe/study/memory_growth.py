"""Which buffers grew between two programs."""

from hloprobe import policy
from hloprobe.program.memory import grown
from hloprobe.study.opened_modules import Entry
from hloprobe.study.rows import Row
from hloprobe.wording import size


def growth_row(before: Entry, after: Entry) -> Row | None:
    if not (before.memory and after.memory):
        return None
    return {
        "module": before.name,
        "before_bytes": before.memory.peak_bytes,
        "after_bytes": after.memory.peak_bytes,
        "grown": [
            {"name": growth.holder, "before_bytes": growth.before, "after_bytes": growth.after}
            for growth in grown(before.memory, after.memory, policy.FINDING_SHARE)
        ],
    }


def growth_text(row: Row | None) -> list[str]:
    """Nothing, unless the peak moved."""
    if row is None or abs(row["after_bytes"] - row["before_bytes"]) < policy.FINDING_SHARE * row["before_bytes"]:
        return []
    return [
        f"Peak memory of {row['module']}: {size(row['before_bytes'])} → {size(row['after_bytes'])}",
        *(f"  {g['name']} grew: {size(g['before_bytes'])} → {size(g['after_bytes'])}" for g in row["grown"][:5]),
    ]
