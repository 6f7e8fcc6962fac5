"""Checks the GPU path on a real card, and prints a table for docs/accelerators.md. Its budgets add up to 270 s.

python experiments/gpu_check.py FOLDER

It makes the card look full for one check, so run it on a card that nobody else is using.
"""

import datetime
import subprocess
import sys
import time
from pathlib import Path

from common import EXAMPLES, ROOT, hloprobe

from hloprobe.run.folder import RunFolder

# Takes all but this many GiB of the card, until its input is closed.
HOG = """
import sys, jax
size = jax.devices()[0].memory_stats()["bytes_limit"]
held = jax.numpy.zeros(size - (int(sys.argv[1]) << 30), "uint8").block_until_ready()
print("held", flush=True)
sys.stdin.read()
"""
rows: list[tuple[str, bool, str]] = []


def expect(what: str, holds: object, seen: object = "") -> None:
    rows.append((what, bool(holds), str(seen)))
    print(f"{'ok' if holds else 'FAILED'}: {what} {seen}", flush=True)


def by_name(found: dict) -> dict[str, dict]:
    return {setting["name"]: setting for setting in found["settings"]}


def tiny_kernels(folder: Path) -> dict:
    options = "--disable=priority-fusion", "--env=COPY=1", "--flag=--xla_gpu_enable_command_buffer=", "--budget=45"
    found, _ = hloprobe("sweep", EXAMPLES / "trig_broadcast.py", *options, "-o", folder)
    if found["environment"]["platform"] == "cpu":
        sys.exit("JAX sees no GPU. Install jax[cuda12].")
    baseline, (unfused, copy) = found["baseline"], map(by_name(found).get, ("priority-fusion", "COPY=1"))
    expect(
        "the device's clock is used", found["clock"] == "device", f"{baseline['device_ms']} ms of {baseline['ms']:.3f}"
    )
    expect("unfused kernels are slower", unfused["verdict"] == "slower", f"{unfused['speedup']}x")
    expect("a copy is the same", copy["verdict"] == "same", copy["interval"])
    expect("it is said to be bound by launches", any("bound by launches" in text for text in found["warnings"]))
    return found["environment"]


def ordinary_program(folder: Path) -> None:
    found, seconds = hloprobe("sweep", EXAMPLES / "pair_forces.py", "--budget=90", "-o", folder)
    run, best = RunFolder(folder), found["settings"][0]
    expect(
        "every setting of pair_forces is judged",
        found["max_gain"],
        f"{seconds:.0f} s; {best['name']} {best['speedup']}x",
    )
    if best["verdict"] == "faster":
        accounted = found["culprits"] or "The profiles put" in found["summary"]
        expect("its win is accounted for", accounted, [(c["kernels"], c["cause"]) for c in found["culprits"][:1]])
    shared = sum(round_.shared_process for round_ in run.rounds)
    expect("safe settings share a process", shared, f"{shared} of {len(run.rounds)} rounds")
    written = sorted(path.stat().st_mtime for path in folder.glob("settings/*/result.json"))
    in_xla = sum(result.compile_seconds or 0 for result in run.results.values())
    expect(
        "compiles overlap",
        written[-1] - written[0] < in_xla,
        f"{written[-1] - written[0]:.0f} s for {in_xla:.0f} in XLA",
    )
    passes = {record.name: record.runs for record in run.results["baseline"].passes}
    expect("trial compiles are not counted", passes.get("rematerialization", 1) == 1, passes.get("rematerialization"))


def autotuning(folder: Path) -> None:
    options = "--env=COPY=1", "--flag=--xla_gpu_autotune_level=1", "--min-effect=1", "--budget=60"
    found, _ = hloprobe("sweep", EXAMPLES / "encoder.py", *options, "-o", folder)
    copy = by_name(found)["COPY=1"]
    expect("a shared cache gives one program twice", copy["hlo"] and not copy["changes"])
    caches = {cache.name: len(list(cache.glob("*.*"))) for cache in (folder / "autotune").iterdir()}
    expect("a flag that changes autotuning has its own cache", len(caches) == 2, caches)
    again, _ = hloprobe("sweep", folder, "--resume", "--budget=15")
    expect("a resumed run compiles the same baseline", again["complete"])


def crowded_card(folder: Path) -> None:
    whole_card = {"XLA_PYTHON_CLIENT_MEM_FRACTION": "0.97", "XLA_PYTHON_CLIENT_PREALLOCATE": "false"}
    command = ["env", *(f"{name}={value}" for name, value in whole_card.items()), sys.executable, "-c", HOG, "3"]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as hog:
        expect("the card can be filled for the next check", hog.stdout.readline().strip() == "held")
        options = "--disable=cse", "--disable=algsimp", "--disable=priority-fusion", "--min-effect=1", "--budget=60"
        found, _ = hloprobe("sweep", EXAMPLES / "pair_forces.py", *options, "-o", folder)
    statuses = {name: setting["status"] for name, setting in by_name(found).items()}
    expect("a full card fails no setting", "failed" not in statuses.values(), statuses)


def main() -> None:
    folder, start = Path(sys.argv[1]), time.monotonic()
    environment = tiny_kernels(folder / "tiny")
    for check in (ordinary_program, autotuning, crowded_card):
        try:
            check(folder / check.__name__)
        except RuntimeError as error:
            expect(check.__name__.replace("_", " "), False, " ".join(str(error).split())[-200:])
    commit = subprocess.run(["git", "rev-parse", "--short", "HEAD"], cwd=ROOT, capture_output=True, text=True).stdout
    version, seconds = environment["versions"]["jax"], time.monotonic() - start
    print(f"\n{environment['device']}, jax {version}, commit {commit.strip() or 'unknown'}, {datetime.date.today()},")
    print(f"in {seconds:.0f} s:\n\n| check | holds | seen |\n| --- | --- | --- |")
    for what, holds, seen in rows:
        print(f"| {what} | {'yes' if holds else 'no'} | {seen} |")
    sys.exit(0 if all(holds for _, holds, _ in rows) else 1)


if __name__ == "__main__":
    main()
