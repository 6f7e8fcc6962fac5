"""What `fix` found."""

import shlex
from functools import cached_property
from typing import cast

from hloprobe.commands.base import CommandResult, HottestLines
from hloprobe.commands.fix import advice, memory_answer, rewritten_lines
from hloprobe.commands.fix.recommendation import Fix, Recommendation, recommend
from hloprobe.commands.paragraphs import culprit_paragraph, finding_paragraphs, kernels_sentence, source_lines
from hloprobe.commands.sweep import sentences, tables
from hloprobe.commands.sweep.estimated import estimated
from hloprobe.patch import patch_files
from hloprobe.program import cut_labels
from hloprobe.render.blocks import Answer, Code, NextStep, Paragraph
from hloprobe.run.folder import write_whole
from hloprobe.run.records import BASELINE
from hloprobe.study import phrases
from hloprobe.study.coverage import Coverage
from hloprobe.study.cut_candidates import Candidate, candidates, reordered
from hloprobe.study.near_the_limit import NEAR, products_near_the_limit
from hloprobe.study.objectives import rough_speedup
from hloprobe.study.rows import Row
from hloprobe.verdicts.statistics import Verdict
from hloprobe.wording import change, change_range

_MAX_CANDIDATES = 5


class FixRecord(HottestLines, total=False):
    speedup: float | None
    interval: list[float] | None
    fixes: list[Row]
    disabled: list[str]
    flags: list[str]
    patch: str | None
    patched_speedup: float | None
    advice: list[str]
    candidates: list[Row]
    memory: Row


class Result(CommandResult):
    name = "fix"

    @cached_property
    def fix(self) -> Recommendation | None:
        if self.summary.options.saves_memory and BASELINE in self.run.results:
            return memory_answer.recommend(self.study)
        return self._for_speed

    @cached_property
    def patch(self) -> bytes:
        """For `git apply`. It is empty if there is none."""
        return self._patch_of(self.fix)

    def record(self) -> FixRecord:
        record = self._record_of_the_fix()
        if self.summary.options.saves_memory and BASELINE in self.run.results:
            record["memory"] = memory_answer.record(self.study, self.fix)
        return record

    def _record_of_the_fix(self) -> FixRecord:
        listed = [
            {"source": c.source, "reason": c.reason, "cut": cut_labels.label_of(c.cuts)} for c in self._candidates
        ]
        if (fix := self.fix) is None:
            record = FixRecord(speedup=1.0, interval=None, fixes=[], disabled=[], flags=[], candidates=listed)
            record.update({"patch": None, "patched_speedup": None})
            return record | cast(FixRecord, self.hottest_lines())
        return FixRecord(
            speedup=fix.promised.speedup,
            interval=list(fix.promised.interval or ()),
            fixes=[_fix_row(one) for one in fix.fixes],
            disabled=list(fix.outcome.setting.disabled),
            flags=list(fix.outcome.setting.flags),
            patch=self.patch.decode(errors="replace") or None,
            patched_speedup=fix.patched.speedup if fix.patched else None,
            advice=advice.as_text(self.study, fix),
            candidates=listed,
        )

    def answer(self) -> Answer:
        summary = self.summary
        if summary.options.saves_memory and BASELINE in self.run.results:
            answer = memory_answer.answer(summary, self.fix, bool(self.patch))
            answer.next_step = self._apply() or self.step("profile", "shows what holds the memory", "--verbose")
            answer.setting = self.fix.promised.name if self.fix else ""
            if self._for_speed and self._patch_of(self._for_speed) not in (b"", self.patch):
                gain = phrases.result(self._for_speed.promised)
                answer.body.append([f"The run also has a patch for speed ({gain}): {self.run.path / 'fix.patch'}"])
            return answer
        if self.run.header.compile_only:
            return self._without_a_device()
        answer = self._with_a_fix(self.fix) if self.fix else self._without_a_fix()
        groups = phrases.distinct(summary.culprits)
        answer.details += [tables.settings_table(summary), *tables.details(summary), *tables.messages(summary)]
        answer.details += [[kernels_sentence(culprit, also) for culprit, also in groups], sentences.remainders(summary)]
        return answer

    def write_files(self) -> None:
        """Writes the patches. A search for one objective leaves the other's in place."""
        if self.summary.options.saves_memory:
            self._write_patch("memory.patch", self.patch)
        self._write_patch("fix.patch", self._patch_of(self._for_speed) or self.patch)

    def aside(self) -> list[Paragraph]:
        if not (self.fix and self.patch):
            return []
        if self.summary.options.saves_memory:
            return [[memory_answer.answer(self.summary, self.fix, True).lead]]
        return [[f"The run's patch makes it {phrases.measured_change(self.study, self.fix.promised)}."]]

    @cached_property
    def _for_speed(self) -> Recommendation | None:
        return recommend(self.study, self.summary.culprits) if BASELINE in self.run.results else None

    def _write_patch(self, name: str, patch: bytes) -> None:
        if patch:
            write_whole(self.run.path / name, patch)
        elif self.run.header.kind == self.name:
            (self.run.path / name).unlink(missing_ok=True)  # This search has withdrawn it.

    def _patch_of(self, fix: Recommendation | None) -> bytes:
        return patch_files.patch(self.run, fix.patched_files) if fix and fix.patched_files else b""

    @cached_property
    def _candidates(self) -> list[Candidate]:
        return reordered(self.study, candidates(self.study)) if BASELINE in self.run.results else []

    def _with_a_fix(self, fix: Recommendation) -> Answer:
        study, culprits = self.study, self.summary.culprits
        lead = f"{'Patch' if self.patch else 'Fix'}: {phrases.measured_change(study, fix.promised)}."
        own = next((culprit for culprit in culprits if culprit.setting == fix.outcome.name), None)
        places = [place for one in fix.fixes if not one.source_edit for place in one.source[:1]]
        problem = culprit_paragraph(study, own, with_cost=False) if own else source_lines(study, places)
        if fix.rewrites:
            cut_lines = source_lines(study, [one.source[0] for one in fix.fixes if one.cut])
            problem = [*rewritten_lines.explanation(study, fix.rewrites), *cut_lines]
        body: list[Paragraph] = [
            [*advice.edited_lines(study, fix), *problem, *advice.remedy(study, fix)],
            advice.edit(study, fix),
            [*advice.caveats(study, fix), *advice.untried_edits(study)],
        ]
        confidence = change_range(fix.promised.speedup or 1, fix.promised.interval or (1, 1))
        said = [
            f"The gain is {confidence}, with 95% confidence.",
            *([phrases.evidence(own)] if own and not fix.rewrites else []),
        ]
        said += [*advice.barriers_in_words(fix), advice.tried(study), *sentences.lesser_wins(self.summary)]
        body.append(advice.withdrawals(study, fix))
        step = self._apply() or self._report_to_xla() or self.see_changes(fix.promised)
        return Answer(lead, body, [said], step, setting=fix.promised.name)

    def _apply(self) -> NextStep | None:
        if not (self.fix and self.patch):
            return None
        name = "memory.patch" if self.summary.options.saves_memory else "fix.patch"
        command = patch_files.apply_command(self.run, self.fix.patched_files, self.run.path / name)
        return NextStep(command, label="Apply")

    def _without_a_fix(self) -> Answer:
        summary, study, hottest = self.summary, self.study, self.hottest_lines()
        lead = f"No patch. Nothing that was tried is confirmed to beat its {sentences.baseline_time(study)}."
        if summary.breakdown and (share := products_near_the_limit(summary.breakdown.subjects).share) > 0.5:
            lead = (
                f"No patch. {share:.0%} of its {sentences.baseline_time(study)} is in matrix products that run within"
                f" {NEAR}x of this device's limit, going by their flops."
            )
        withdrawn = advice.withdrawals(study, None)
        best = max((rough_speedup(o) for o in study.outcomes.values() if o.log_ratios), default=None)
        has_more_to_say = withdrawn or summary.unconfirmed_win or best is None
        tried = advice.tried(study) + ("" if has_more_to_say else _best(best or 1, summary.options.min_effect))
        where: list[Paragraph] = [culprit_paragraph(study, culprit) for culprit in summary.culprits[:1]]
        where += finding_paragraphs(study, [row for row in hottest.get("findings", ()) if not row["test"]])
        for line in (line for line in hottest.get("lines", [])[:1] if line["ms"]):
            where.append(
                [*source_lines(study, [line["place"]]), f"This takes the most: {line['share']:.0%} of the time."]
            )
        # A search with a budget tries every pass, unless the budget ends first.
        was_cut_short = summary.unconfirmed_win or (summary.options.budget and summary.having(Coverage.NOT_RUN))
        step = (
            (withdrawn and self._report_to_xla())
            or (was_cut_short and self.step(self.name, "goes on with the search", "--resume"))
            or self.step("profile", "shows where the time goes")
        )
        said = [*withdrawn, *sentences.lesser_wins(summary), tried, *advice.untried_edits(study)]
        return Answer(lead, [said, *where[:1]], where[1:], step)

    def _without_a_device(self) -> Answer:
        lead, *said = estimated(self.study)
        options = [
            f"--cut {shlex.quote(cut_labels.label_of(c.cuts))}   # {c.reason}"
            for c in self._candidates[:_MAX_CANDIDATES]
        ]
        to_try: Paragraph = ["Cuts to try on the device, most promising first by an estimate:", *map(Code, options)]
        tried = (
            advice.tried(self.study) if self.study.ranked else "Nothing was tried: it has no waste that a cut removes."
        )
        said += [tried, "Rewrites, edits and flags are judged only by timing, so they need the device."]
        body: list[Paragraph] = [said, tables.settings_table(self.summary), to_try if options else []]
        changed = next((o for o in self.study.ranked if o.verdict is Verdict.ESTIMATED), None)
        step = self.see_changes(changed) if changed else self.step("profile", "shows where the work is")
        return Answer(lead, body, tables.details(self.summary), step)

    def _report_to_xla(self) -> NextStep | None:
        purpose = "writes a small reproducer for XLA's maintainers"
        return self.step("repro", purpose, "-o", "repro") if self.summary.culprits else None


def _best(speedup: float, min_effect: float) -> str:
    if speedup <= 1 + min_effect:
        return f" The best gained under {min_effect:.0%}."
    return f" The best looked {change(speedup)}, which its rounds could not tell from noise."


def _fix_row(fix: Fix) -> Row:
    alone = fix.alone
    return {
        "kind": fix.kind,
        "rewrite": fix.rewrite and fix.rewrite.rule.name,
        "edit": fix.source_edit and fix.source_edit.title,
        "module": fix.module,
        "source": fix.source,
        "kernels": fix.kernels,
        "value": " and ".join(edit.value for edit in fix.edits) or None,
        "where": " and ".join(dict.fromkeys(edit.where for edit in fix.edits)) or None,
        "cut": fix.cut and cut_labels.label_of([fix.cut]),
        "speedup": alone and alone.speedup,
        "interval": list(alone.interval) if alone and alone.interval else None,
    }
