"""Takes what a run keeps out of a worker's dump folder."""

import gzip
import re
import shutil
from pathlib import Path

from hloprobe.dump import buffers, decisions
from hloprobe.dump.folder import FINAL, FIRST, DumpedModule, scan, short_name
from hloprobe.errors import HloprobeError
from hloprobe.execute.processes import WorkerFailed
from hloprobe.hlo.fingerprint import fingerprint
from hloprobe.program.diff.pairing import stem
from hloprobe.run.folder import RunFolder, write_whole
from hloprobe.run.records import ModuleRecord, Setting, Status

_TEMPORARY = re.compile(r"^allocation \d+:.*?size (\d+),.*preallocated-temp", re.M)


class WorkerDump:
    """A worker moves each unit's files into a folder of that name once the unit has compiled."""

    def __init__(self, run: RunFolder, setting: Setting, folder: Path) -> None:
        self._run, self._setting, self.folder = run, setting, folder
        self._capture = run.captures[setting.capture]

    def __enter__(self) -> "WorkerDump":
        shutil.rmtree(self.folder, ignore_errors=True)
        self.folder.mkdir(parents=True)
        return self

    def __exit__(self, *_: object) -> None:
        shutil.rmtree(self.folder, ignore_errors=True)

    def has_all_hlo(self) -> bool:
        """Whether the last unit's optimized HLO is whole on disk, while its code is still being generated."""
        *earlier, _ = self._capture.units
        if not (self._run.platform.dumps_before_code and self._capture.framework == "jax") or self._capture.live:
            return False
        if not all((self.folder / unit.id).is_dir() for unit in earlier):
            return False
        try:
            hlo = next(self.folder.glob(f"*{FINAL}.txt")).read_bytes()
            assignment = next(self.folder.glob(f"*{FINAL}-{buffers.ASSIGNMENT}")).read_bytes()
        except (StopIteration, FileNotFoundError):
            return False
        # New versions write their options next, and old ones end the assignment with its totals.
        is_written = any(self.folder.glob("*.debug_options")) or b"Total bytes used" in assignment
        return is_written and b"\nENTRY " in hlo and hlo.rstrip().endswith(b"\n}")

    def modules(self, unit: str) -> list[tuple[str, DumpedModule]]:
        """By id. A GPU's autotuner also dumps the trial programs that it compiles on the way."""
        folder = self.folder / unit
        if unit == self._capture.units[-1].id and not folder.is_dir() and self.has_all_hlo():
            folder = self.folder
        dumped = [m for m in scan(folder) if m.stages[0].name == FIRST] if folder.is_dir() else []
        if self._capture.framework == "jax" or len(dumped) <= 1:
            return [(unit, module) for module in dumped[:1]]
        ids = [f"{unit}.{fingerprint(module.stages[0].read())[:8]}" for module in dumped]
        ordered = sorted(zip(ids, dumped, strict=True), key=lambda pair: (pair[0], stem(pair[1].name)))
        return list(dict(ordered).items())

    def keep_optimized(self) -> tuple[tuple[ModuleRecord, ...], int | None]:
        """Copies each module's HLO into the run. Returns their records, and the most temporary bytes of any."""
        records, temporaries = [], []
        for unit in self._capture.units:
            for module_id, dumped in self.modules(unit.id):
                if dumped.stages[-1].name != FINAL:
                    raise WorkerFailed(Status.FAILED, "The compiler left no optimized HLO.")
                try:
                    module = dumped.stage().read()
                except HloprobeError as error:
                    raise WorkerFailed(Status.FAILED, f"Its HLO cannot be read: {error}") from None
                # TensorFlow's own name for a module is some 200 characters of hashes.
                name = unit.name if module_id == unit.id else module.name.partition("__Xla")[0]
                records.append(ModuleRecord(module_id, name, unit.id, fingerprint(module), module.has_elided_constants))
                if assignment := dumped.sibling(buffers.ASSIGNMENT):
                    temporaries.append(sum(map(int, _TEMPORARY.findall(assignment.read_text(errors="replace")))))
                if self._setting.name not in self._run.results:
                    self._keep_ends(module_id, dumped)
        return tuple(records), max(temporaries, default=None)

    def keep_every_stage(self) -> None:
        for unit in self._capture.units:
            for module_id, module in self.modules(unit.id):
                steps = [stage.path for stage in module.stages if stage.step is not None]
                for path in filter(None, [*steps, module.sibling(decisions.GPU_FILE)]):
                    self._keep_packed(module_id, path)

    def changing_passes(self) -> list[str]:
        """From a dump after every pass: those that changed the program, named as in its files."""
        names: dict[str, None] = {}
        for unit in self._capture.units:
            for _, module in self.modules(unit.id):
                # A pass that dumps its own steps, as copy-insertion does, leaves out the next one's name.
                between_passes = (s for s in module.stages if s.step is not None and ".before_" in s.path.name)
                names |= dict.fromkeys(stage.name for stage in between_passes if stage.name != "pipeline-start")
        return list(names)

    def _keep_ends(self, module_id: str, dumped: DumpedModule) -> None:
        """The optimized HLO, and the unoptimized where that is not the baseline's."""
        recipe = self._setting.recipe
        has_own_input = (
            self._setting.is_baseline or self._setting.edits_the_module or recipe.bound_arguments or recipe.capture
        )
        for stage in [dumped.stages[0], dumped.stages[-1]] if has_own_input else dumped.stages[-1:]:
            write_whole(self._kept_folder(module_id) / short_name(stage.path, module_id), stage.path.read_bytes())
        for path in filter(None, map(dumped.sibling, buffers.FILES)):
            self._keep_packed(module_id, path)

    def _keep_packed(self, module_id: str, path: Path) -> None:
        kept = self._kept_folder(module_id) / f"{short_name(path, module_id)}.gz"
        write_whole(kept, gzip.compress(path.read_bytes(), 3, mtime=0))

    def _kept_folder(self, module_id: str) -> Path:
        return self._run.setting_path(self._setting.name) / "hlo" / module_id
