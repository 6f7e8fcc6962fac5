"""Compiles each setting in a worker of its own, keeps its HLO and checks its outputs."""

import gzip
import re
import shutil
import time
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

from hloprobe.analysis.diff.pairing import stem
from hloprobe.dump import decisions, logs
from hloprobe.dump.folder import FINAL, FIRST, DumpedModule, as_filename, scan, short_name
from hloprobe.errors import BaselineError, HloprobeError
from hloprobe.harness import capturing, flags, targets
from hloprobe.harness.lab import Lab
from hloprobe.harness.processes import Worker, WorkerFailed
from hloprobe.hlo.fingerprint import fingerprint
from hloprobe.hlo.module import Frame
from hloprobe.run.folder import write_whole
from hloprobe.run.records import BASELINE, ModuleRecord, Outputs, Result, Setting, Status

_TEMPORARY = re.compile(r"^allocation \d+:.*?size (\d+),.*preallocated-temp", re.M)


def compile_baseline(lab: Lab) -> Result:
    """Also finds the passes that change it, by a second compile that dumps after each."""
    baseline = lab.add([Setting(BASELINE)])[0]
    known = lab.run.results.get(BASELINE)
    lab.say("Compiling the baseline")
    steps = [_compile] if known else [_compile, _discover]
    found = dict(lab.in_parallel(lambda step: step(lab, baseline), steps))
    if found[_compile].status is Status.FAILED and capturing.run_again_each_time(lab, 0, "replay failed"):
        found = dict(lab.in_parallel(lambda step: step(lab, baseline), steps))
        capturing.note_live(lab, "they need something that the script sets up")
    if targets.give_up_estimates(lab, found[_compile].message):
        found = dict(lab.in_parallel(lambda step: step(lab, baseline), steps))
    result = found[_compile]
    if result.status is not Status.OK:
        raise BaselineError(
            f"The baseline failed, with nothing disabled:\n\n{result.message}{_place_in(lab, result.message)}"
        )
    if not result.modules:
        raise HloprobeError("The workload compiled nothing with XLA. Use jax.jit, or tf.function(jit_compile=True).")
    if result.outputs and not (result.outputs.within and result.outputs.count):
        lab.compares_outputs = False
        why = (
            f"two calls of the baseline disagree ({result.outputs.detail})"
            if result.outputs.count
            else "there are none"
        )
        lab.note(f"Outputs were not compared, because {why}. A faster setting may be computing something else.")
        result = replace(result, outputs=None)
    if known:
        return known
    if found[_discover].message:
        lab.note(found[_discover].message)
    changed = {record.name for record in found[_discover].passes}
    passes = tuple(replace(p, changed=as_filename(p.name) in changed) for p in result.passes)
    lab.run.add_result(replace(result, passes=passes or found[_discover].passes))
    return lab.run.results[BASELINE]


def _place_in(lab: Lab, message: str) -> str:
    """The compiler names an op by its tag, which means nothing to the user."""
    for unit in lab.run.captures[0].units:
        tags = lab.run.tags(0, unit.id)
        named = [tag for tag in re.findall(r"[A-Za-z_0-9]+_hp\d+", message) if tag in tags]
        frames = (Frame(*frame[:2]) for tag in named for frame in tags[tag].frames)
        if frame := next((frame for frame in frames if not frame.in_library), None):
            return f'\n  File "{frame.file}", line {frame.line}'
    return ""


def woken_passes(lab: Lab, setting: Setting) -> list[str]:
    """A pass that does nothing to the baseline may have work to do once another is off."""
    changed = {record.name for record in _discover(lab, setting).passes}
    idle = [p.name for p in lab.run.results[BASELINE].passes if not (p.pipeline or p.changed)]
    return [name for name in idle if as_filename(name) in changed]


def keep_fusion_log(lab: Lab) -> None:
    """The CPU's fusion pass gives its reasons only to a log, and writing them slows the compile."""
    baseline = replace(lab.run.setting(BASELINE), env={"TF_CPP_VMODULE": decisions.FUSION_LOGGING})
    with lab.spawn(baseline) as worker, suppress(WorkerFailed):
        lab.compile_in(worker, baseline, reuse=False)
        for record in lab.run.results[BASELINE].modules:
            own = worker.log.partition(f"hloprobe: compiling {record.unit}\n")[2].partition("hloprobe: compiled")[0]
            write_whole(
                lab.run.setting_path(BASELINE) / "hlo" / record.id / f"module_0000.{decisions.CPU_FILE}", own.encode()
            )


def compile_settings(lab: Lab, settings: list[Setting], share_of_budget: float = 0.6) -> None:
    pending = [setting for setting in settings if setting.name not in lab.run.results]
    reserve = (1 - share_of_budget) * lab.time_left() if lab.options.budget and lab.has_device else 0

    def within_budget(setting: Setting) -> Result | None:
        if lab.time_left() <= reserve:
            return None
        # One slow compile must not take the time of all the others. Stopped early, it has no result yet.
        limit = min(lab.compile_limit(), max(lab.time_left() - reserve, 3 * (lab.compile_seconds or 0), 10))
        start = time.monotonic()
        result = _compile(lab, setting, limit)
        stopped = result.status is Status.TIMEOUT and limit < min(lab.compile_limit(), time.monotonic() - start)
        return None if stopped else result

    for done, (setting, result) in enumerate(lab.in_parallel(within_budget, pending), 1):
        if result:
            lab.run.add_result(result)
            status = "" if result.status is Status.OK else f": {result.status}"
            lab.say(f"Compiled {done} of {len(pending)}: {setting.name}{status}")


def _compile(lab: Lab, setting: Setting, limit: float | None = None) -> Result:
    dump, is_baseline = _dump_folder(lab, setting.name), setting.name == BASELINE
    result = Result(setting.name, Status.OK, xla_flags=lab.xla_flags(setting))
    with lab.spawn(setting, flags.dump_flags(dump, every_pass=False)) as worker:
        try:
            start = time.monotonic()
            facts = lab.compile_in(worker, setting, dump, limit=limit)
            seconds = time.monotonic() - start
            capturing.check_disk(lab, worker.log)
            result = _with_modules(lab, result, dump, facts)
            if is_baseline:
                result = replace(result, passes=tuple(logs.passes(logs.our_part(worker.log))))
            elif ignored := _ignored_occurrence(lab, setting, worker):
                return replace(result, status=Status.FAILED, message=ignored)
            if lab.has_device:
                result = replace(result, outputs=_check_outputs(lab, worker, setting, result))
            if is_baseline:
                lab.compile_seconds, lab.worker_memory = seconds, worker.memory
            return result
        except WorkerFailed as failure:
            capturing.check_disk(lab, f"{failure}{worker.log}")
            return replace(result, status=failure.status, message=str(failure))
        finally:
            shutil.rmtree(dump, ignore_errors=True)


def _check_outputs(lab: Lab, worker: Worker, setting: Setting, result: Result) -> Outputs | None:
    is_baseline = setting.name == BASELINE
    if not is_baseline:
        baseline = lab.run.results[BASELINE]
        plain = setting == Setting(setting.name, setting.disabled, trial=setting.trial)
        if plain and result.modules == baseline.modules and not any(m.elided_constants for m in result.modules):
            return None
        if not lab.compares_outputs or len(lab.run.captures[setting.capture].units) != len(lab.run.captures[0].units):
            worker.ask("call", lab.call_limit())  # It may still hang or crash.
            return None
    folder, tolerance = str(lab.scratch / "outputs"), lab.options.tolerance
    start = time.monotonic()
    found = worker.ask("outputs", lab.call_limit(), folder=folder, save=is_baseline, tolerance=tolerance)
    if is_baseline:
        lab.call_seconds = (time.monotonic() - start) / 2
    return Outputs(**found)


def _ignored_occurrence(lab: Lab, setting: Setting, worker: Worker) -> str | None:
    """Only newer versions can disable one run of a pass; the others take `algsimp:2` for an unknown name."""
    wanted = [name for name in setting.disabled if re.fullmatch(r".+:\d+", name)]
    if not wanted:
        return None
    before = {record.name: record.runs for record in lab.run.results[BASELINE].passes}
    after = {record.name: record.runs for record in logs.passes(logs.our_part(worker.log))}
    for name in wanted:
        plain = name.rpartition(":")[0]
        if after.get(plain) == before.get(plain):
            return (
                f"XLA ignored `{name}`: {plain} ran as often as before. This version may only disable all of its runs."
            )
    return None


def _discover(lab: Lab, setting: Setting) -> Result:
    """A result whose passes are those that changed the program, named as in a dump's files."""
    dump = _dump_folder(lab, f"every pass of {setting.name}")
    changed: dict[str, logs.PassRecord] = {}
    failed = ""
    with lab.spawn(setting, flags.dump_flags(dump, every_pass=True)) as worker:
        try:
            facts = lab.compile_in(worker, setting, dump, reuse=False)
        except WorkerFailed as failure:
            capturing.check_disk(lab, f"{failure}{worker.log}")
            failed = (
                f"The compiler failed while dumping after each pass, so the list of passes is incomplete: {failure}"
            )
            facts = dict.fromkeys(path.name for path in dump.iterdir() if path.is_dir())
        capturing.check_disk(lab, worker.log)
    for unit in facts:
        for module_id, module in _unit_modules(lab, setting, unit, dump):
            steps = [stage for stage in module.stages if stage.step is not None]
            files = [*(stage.path for stage in steps), module.sibling(decisions.GPU_FILE)]
            for path in filter(None, files) if setting.name == BASELINE else ():
                kept = lab.run.setting_path(BASELINE) / "hlo" / module_id / f"{short_name(path, module_id)}.gz"
                write_whole(kept, gzip.compress(path.read_bytes(), 3, mtime=0))
            for stage in steps:
                # A pass that dumps its own steps, as copy-insertion does, puts its name in the pipeline's place.
                name = stage.name if ".before_" in stage.path.name else stage.pipeline
                if name != "pipeline-start" and (".before_" in stage.path.name or name in changed):
                    changed.setdefault(name, logs.PassRecord(name, pipeline=False, changed=True)).runs += 1
    shutil.rmtree(dump, ignore_errors=True)
    return Result(setting.name, Status.OK, failed, passes=tuple(changed.values()))


def _with_modules(lab: Lab, result: Result, dump: Path, facts: dict[str, Any]) -> Result:
    setting = lab.run.setting(result.setting)
    names = {unit.id: unit.name for unit in lab.run.captures[setting.capture].units}
    records, temporaries = [], []
    for unit, cost in facts.items():
        from_dump = []
        for module_id, dumped in _unit_modules(lab, setting, unit, dump):
            if dumped.stages[-1].name != FINAL:
                raise WorkerFailed(Status.FAILED, "The compiler left no optimized HLO.")
            try:
                module = dumped.stage().read()
            except HloprobeError as error:
                raise WorkerFailed(Status.FAILED, f"Its HLO cannot be read: {error}") from None
            # TensorFlow's own name for a module is some 200 characters of hashes.
            name = names[unit] if module_id == unit else module.name.partition("__Xla")[0]
            records.append(ModuleRecord(module_id, name, unit, fingerprint(module), module.has_elided_constants))
            if assignment := dumped.sibling("buffer-assignment.txt"):
                from_dump.append(sum(map(int, _TEMPORARY.findall(assignment.read_text(errors="replace")))))
            if setting.name not in lab.run.results:
                own_input = setting.name == BASELINE or setting.cuts or setting.bind or setting.capture
                for stage in dumped.stages:
                    if stage is dumped.stages[-1] or (stage.name == FIRST and own_input):
                        kept = (
                            lab.run.setting_path(setting.name) / "hlo" / module_id / short_name(stage.path, module_id)
                        )
                        write_whole(kept, stage.path.read_bytes())
        temporaries.append(cost.get("temp_bytes", max(from_dump, default=None)))
    known = lab.run.results.get(setting.name)
    if known and known.modules != tuple(records):
        raise HloprobeError(f"The compiler no longer gives the baseline that {lab.run.path} measured. Start a new run.")
    seconds = sum(cost["compile_seconds"] for cost in facts.values()) if facts else None
    temporary = max((size for size in temporaries if size is not None), default=None)
    return replace(result, modules=tuple(records), compile_seconds=seconds, temp_bytes=temporary)


def _unit_modules(lab: Lab, setting: Setting, unit: str, dump: Path) -> list[tuple[str, DumpedModule]]:
    """A GPU's autotuner also dumps the trial programs that it compiles on the way."""
    found = [m for m in scan(dump / unit) if m.stages[0].name == FIRST] if (dump / unit).is_dir() else []
    if lab.run.captures[setting.capture].framework == "jax" or len(found) <= 1:
        return [(unit, module) for module in found[:1]]
    ids = [f"{unit}.{fingerprint(module.stages[0].read())[:8]}" for module in found]
    ordered = sorted(zip(ids, found, strict=True), key=lambda pair: (pair[0], stem(pair[1].name)))
    return list(dict(ordered).items())


def _dump_folder(lab: Lab, name: str) -> Path:
    folder = lab.scratch / "dumps" / lab.run.setting_path(name).name
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir(parents=True)
    return folder
