"""Searches for the fewest cuts that give the most speed."""

from hloprobe.analysis.blame.causes import Blamed, Cause
from hloprobe.analysis.repair.cuts import SourceGraph
from hloprobe.analysis.repair.fixes import WORTH, recommend
from hloprobe.analysis.study import Study
from hloprobe.analysis.verdicts.outcomes import Outcome, outcomes
from hloprobe.analysis.verdicts.statistics import MIN_ROUNDS, Verdict
from hloprobe.errors import HloprobeError
from hloprobe.harness import capturing, cutting, plan
from hloprobe.harness.compiling import compile_settings
from hloprobe.harness.lab import Lab
from hloprobe.harness.timing import may_win, measure, time_together
from hloprobe.hlo.module import Instruction
from hloprobe.run.records import BASELINE, PATCHED, Cut, Setting

# A candidate is one or more cuts that only make sense together.
Candidate = frozenset[Cut]

MAX_CANDIDATES, MAX_STEPS = 5, 3
MIN_SHARE = 0.02
# With no --budget, no new step of the search starts after this long.
DEFAULT_SECONDS = 40.0
# The share of a budget that the search leaves for confirming what it found.
CONFIRMING_SHARE = 0.35


def fix(lab: Lab) -> None:
    given = [frozenset(cutting.resolve(lab, written)) for written in lab.options.cuts]
    if not lab.has_device:
        sets = given or _candidates(lab, BASELINE, frozenset())
        compile_settings(lab, lab.add(cutting.settings(lab, map(tuple, sets))))
        return
    ablations = [] if given else lab.add(plan.ablations(lab))
    compile_settings(lab, ablations, share_of_budget=0.3)
    _screen(lab, ablations)
    best = _search(lab, given)
    finalists = [best, *(frozenset([cut]) for cut in best)] if best else []
    settings = lab.promote(cutting.settings(lab, map(tuple, dict.fromkeys(finalists + given))))
    compile_settings(lab, settings, share_of_budget=1)
    now = outcomes(lab.run)
    # An ablation is worth confirming only if it might beat the cuts.
    bar = max(_speed(lab, best) * 0.8, 1.15)
    rivals = sorted((s for s in ablations if _score(now[s.name]) > bar), key=lambda s: -_score(now[s.name]))[:2]
    measure(
        lab,
        settings + rivals,
        lambda o: may_win(o) or bool(o.setting.cuts and o.timing and o.timing.open and o.timing.rounds < 8),
    )
    _measure_patch(lab)


def _screen(lab: Lab, settings: list[Setting]) -> None:
    """One round shows which passes could rival a cut, and profiles the baseline."""
    now = outcomes(lab.run)
    untimed = {
        o.timed_as
        for s in settings
        if (o := now[s.name]).timing and not o.timing.rounds and o.verdict is not Verdict.DIFFERS
    }
    if untimed or not lab.run.rounds:
        time_together(lab, [lab.run.setting(name) for name in untimed if name])


def _search(lab: Lab, given: list[Candidate]) -> Candidate:
    best: Candidate = frozenset()
    tried: set[Candidate] = set()
    for step in range(MAX_STEPS):
        name = cutting.settings(lab, [tuple(best)])[-1].name if best else BASELINE
        fresh = [c for c in given or _candidates(lab, name, best) if not c <= best and best | c not in tried]
        if not fresh or (step and _out_of_time(lab)):
            break
        fresh = fresh if given else fresh[:MAX_CANDIDATES]
        lab.say(f"Trying {len(fresh)} candidate cuts")
        sets = list(dict.fromkeys([best | c for c in fresh] + [best.union(*fresh)]))
        tried.update(sets)
        _try(lab, sets, _speed(lab, best))
        winner = _pruned(lab, max(sets, key=lambda cuts: _speed(lab, cuts) / WORTH ** len(cuts)), given)
        if _speed(lab, winner) < _speed(lab, best) * (WORTH if best else 1 + lab.options.min_effect):
            break
        best = winner
    return best


def _pruned(lab: Lab, cuts: Candidate, given: list[Candidate]) -> Candidate:
    """Drops each cut that earns nothing."""
    while len(cuts) > 1 and lab.time_left() > 0:
        parts = [c for c in given if c < cuts] if given else [frozenset([cut]) for cut in cuts]
        smaller = [cuts - part for part in parts]
        _try(lab, smaller, _speed(lab, cuts) / WORTH)
        known = [own for s in lab.run.header.settings if s.cuts and (own := frozenset(s.cuts)) < cuts]
        enough = [own for own in known if _speed(lab, own) * WORTH >= _speed(lab, cuts)]
        if not enough:
            break
        cuts = min(enough, key=lambda own: (len(own), -_speed(lab, own)))
    return cuts


def _try(lab: Lab, sets: list[Candidate], bar: float) -> None:
    """At most MIN_ROUNDS each: they can then only nominate a win, and later rounds confirm it afresh."""
    settings = lab.add(cutting.settings(lab, map(tuple, sets), trial=True))
    compile_settings(lab, settings, share_of_budget=0.9)
    for _ in range(MIN_ROUNDS):
        now = outcomes(lab.run)
        own = [now[s.name] for s in settings if s.cuts]
        lead = max([bar, *map(_score, own)])
        running = [
            o.timed_as
            for o in own
            if o.timed_as and o.timing and o.verdict is not Verdict.DIFFERS
            if len(_rounds(lab, o.timed_as)) < MIN_ROUNDS and (not o.timing.rounds or _score(o) > 0.7 * lead)
        ]
        if not running or lab.time_left() <= 0:
            return
        names = dict.fromkeys([*running, *(s.name for s in settings if not s.cuts and now[s.name].timed_as == s.name)])
        time_together(lab, [lab.run.setting(name) for name in names])


def _candidates(lab: Lab, setting: str, have: Candidate) -> list[Candidate]:
    """From the waste that the HLO shows, then from the kernels that an ablation made faster."""
    study = Study(lab.run)
    found: list[Candidate] = []
    explained: set[Instruction] = set()
    for share, graph, suspect in cutting.ranked_suspects(study, setting):
        if share >= MIN_SHARE and (cuts := cutting.cuts_for(graph, suspect)[:4]):
            found += [frozenset(cuts), frozenset(cuts[:1])]
            explained.update(kernel.instruction for kernel in suspect.kernels)
    graphs = cutting.source_graphs(study, setting)
    for graph in graphs:
        times = graph.program.times or {}
        for kernel in sorted(graph.program.kernels, key=lambda k: -graph.program.seconds(k))[:3]:
            if (
                not have
                and kernel.instruction not in explained
                and times.get(kernel.name, 0) > 0.2 * sum(times.values())
            ):
                found += [frozenset([cut]) for cut in graph.inside(kernel)[:2]]
    for outcome in study.ranked if not have else ():
        if not outcome.setting.cuts and _score(outcome) > WORTH:
            for culprit in study.blame(outcome):
                if culprit.blamed.kernels[0].instruction in explained:
                    continue
                graph = next(g for g in graphs if g.program.module is culprit.comparison.diff.before.program.module)
                found += _for_culprit(graph, culprit.blamed)
    return [candidate for candidate in dict.fromkeys(found) if candidate]


def _for_culprit(graph: SourceGraph, blamed: Blamed) -> list[Candidate]:
    if blamed.cause is Cause.LOOP_COPY:
        return [frozenset(graph.before_copies(blamed.kernels))]
    if blamed.wasted:
        return [frozenset(graph.after_waste(blamed.wasted)[:4])]
    return [frozenset(cut for kernel in blamed.kernels[:6] for cut in graph.inside(kernel)[:1])]


def _measure_patch(lab: Lab) -> None:
    """A script is not run again for this, since its side effects should happen once."""
    advice = recommend(Study(lab.run))
    if not (advice and advice.patched_files) or lab.run.header.source["kind"] != "function" or lab.time_left() <= 0:
        return
    if PATCHED not in lab.run.results:
        lab.say("Measuring the patched copy")
        try:
            number = capturing.capture_variant(lab, {"overlay": advice.patched_files})
        except HloprobeError as error:
            lab.note(f"The patched copy did not run: {str(error).splitlines()[-1]}")
            return
        compile_settings(lab, lab.add([Setting(PATCHED, advice.outcome.setting.disabled, capture=number)]), 1)
    measure(lab, [lab.run.setting(PATCHED)], may_win)


def _speed(lab: Lab, cuts: Candidate) -> float:
    if not cuts:
        return 1.0
    name = next((s.name for s in lab.run.header.settings if frozenset(s.cuts) == cuts), None)
    return _score(outcomes(lab.run)[name]) if name else 0.0


def _score(outcome: Outcome) -> float:
    if outcome.verdict is Verdict.IDENTICAL:
        return 1.0
    return 0.0 if outcome.verdict is Verdict.DIFFERS else outcome.speedup or 0.0


def _rounds(lab: Lab, name: str) -> list[object]:
    return [round_ for round_ in lab.run.rounds if any(samples.setting == name for samples in round_.samples)]


def _out_of_time(lab: Lab) -> bool:
    budget = lab.options.budget
    return lab.time_left() < CONFIRMING_SHARE * budget if budget else lab.elapsed() > DEFAULT_SECONDS
