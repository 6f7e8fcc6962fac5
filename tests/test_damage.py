"""A damaged run or trace gives a result or our error."""

import json
import random
import shutil
from contextlib import suppress
from pathlib import Path

import pytest
from support import kept_run
from test_traces import chrome, xplane

import hloprobe
from hloprobe.dump.profile import all_kernel_times, read_events

RUN = kept_run("run-format-3")
KINDS = [
    "run.json",
    "capture.json",
    "tags.json",
    "result.json",
    "rounds/*.json",
    "sources.json",
    "numerics.json",
    "hlo/*/*",
]
_VALUES = [None, 0, -1, 7, 1e308, "", "x", [], {}, [[]], True]


def places(value):
    for key, inner in value.items() if isinstance(value, dict) else enumerate(value) if isinstance(value, list) else ():
        yield value, key
        yield from places(inner)


def damaged(data, rng, is_json):
    at = rng.randrange(len(data))
    if is_json and rng.random() < 0.85 and (found := list(places(value := json.loads(data)))):
        holder, key = rng.choice(found)
        holder[key] = rng.choice(_VALUES)
        if rng.random() < 0.3:
            del holder[key]
        return json.dumps(value).encode()
    return rng.choice([data[:at], data[:at] + rng.randbytes(4) + data[at + 4 :], data[:at] + data[at + 200 :], None])


def damage_and_read(run, kind, seed):
    rng = random.Random(seed)
    path = rng.choice(sorted(run.rglob(kind)))
    whole = path.read_bytes()
    data = damaged(whole, rng, path.suffix == ".json")
    path.unlink() if data is None else path.write_bytes(data)
    readers = [
        lambda: hloprobe.load(run).to_dict(),
        lambda: repr(hloprobe.profile(run)),
        lambda: hloprobe.diff(run, run),
    ]
    read = 0
    try:
        for reader in readers:
            with suppress(hloprobe.HloprobeError):
                read += bool(reader())
    finally:
        path.write_bytes(whole)
    return read


@pytest.mark.parametrize("kind", KINDS)
def test_each_kind_of_file_in_a_run(kind):
    run = Path(shutil.copytree(RUN, "run"))
    assert sum(damage_and_read(run, kind, seed) for seed in range(12)) > 0


def test_a_capture_that_is_cut_short_is_named():
    path = Path(shutil.copytree(RUN, "run"), "captures/0/capture.json")
    path.write_text(path.read_text()[:100])
    with pytest.raises(hloprobe.HloprobeError, match=r"capture\.json is damaged"):
        hloprobe.load("run")


def a_chrome_trace():
    return chrome("/device:GPU:0", [("Stream #1", "f", {"hlo_op": "f", "hlo_module": "m"}, 5, 3)]).read_bytes()


def an_xplane():
    return xplane("/device:GPU:0", {"Stream #1": [("f", "f", {"hlo_op": "f", "program_id": "1"}, 5, 3)] * 9})


@pytest.mark.parametrize(("name", "make"), [("trace.json", a_chrome_trace), ("x.xplane.pb", an_xplane)])
def test_traces(name, make):
    whole = make()
    read = 0
    for seed in range(60):
        Path(name).write_bytes(damaged(whole, random.Random(seed), name == "trace.json") or b"")
        with suppress(hloprobe.HloprobeError):
            read += bool(all_kernel_times(read_events(Path(name))))
    assert 0 < read < 60
