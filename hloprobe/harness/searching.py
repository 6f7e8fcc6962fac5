"""Searches combinations of passes and flags."""

import itertools
import random
import time

from hloprobe.analysis.verdicts.objectives import compile_judgement, is_usable, rough_gain
from hloprobe.analysis.verdicts.outcomes import Outcome, outcomes
from hloprobe.analysis.verdicts.statistics import MIN_ROUNDS, Verdict
from hloprobe.harness.compiling import compile_settings, woken_passes
from hloprobe.harness.lab import Lab
from hloprobe.harness.processes import WorkerFailed
from hloprobe.harness.timing import may_win, measure, time_together
from hloprobe.run.records import BASELINE, Round, Setting

# The passes and flags of one setting. A flag starts with a dash.
Parts = frozenset[str]

DEFAULT_SECONDS = 240.0
# The share of the time after which no new combination is tried, so that the best can be confirmed.
SEARCH_SHARE = 0.7
BATCH = 16


def search(lab: Lab, singles: list[Setting]) -> None:
    """Tries pairs, the likeliest first, then grows the best set while it gains, then drops what earns nothing."""
    singles = [s for s in singles if s == Setting(s.name, s.disabled, s.flags)]
    _screen(lab, singles)
    now = outcomes(lab.run)
    usable = sorted((s for s in singles if is_usable(now[s.name])), key=lambda s: -rough_gain(lab.run, now[s.name]))
    atoms = [_parts(setting) for setting in usable]
    # A pass may have work only once another is off, or redo what another would have done.
    woken = [
        _parts(setting) | {name}
        for setting, names in lab.in_parallel(lambda s: woken_passes(lab, s) if _has_time(lab) else [], usable)
        for name in names
        if not any(name in own.disabled for own in singles)
    ]
    pairs = sorted(itertools.combinations(range(len(atoms)), 2), key=lambda pair: (pair[0] > 1, sum(pair)))
    _try(lab, woken + [atoms[a] | atoms[b] for a, b in pairs])
    best, grown = frozenset[str](), _leader(lab)
    while grown != best:
        best = grown
        _try(lab, [best | atom for atom in atoms + woken if not atom <= best] if len(best) > 1 else [])
        grown = _leader(lab)
    _try(lab, [best - {part} for part in best if len(best) > 2], however_late=True)
    finalists = lab.promote([_setting(lab, own)]) if (own := _leader(lab)) else []
    if lab.options.objective == "compile-time":
        # Compiles that shared the machine rank sets only roughly, so the best single pass is in the final too.
        finalists += [single for single in usable[:1] if finalists and single not in finalists]
        _time_compiling(lab, finalists)
    measure(lab, finalists, lambda outcome: bool(outcome.timing and outcome.timing.open))
    if lab.options.objective == "time":
        measure(lab, singles, may_win)


def explain_outputs(lab: Lab, singles: list[Setting]) -> None:
    """Where several passes each make the same change, only disabling them together undoes it."""
    now = outcomes(lab.run)
    if any(now[setting.name].verdict is Verdict.DIFFERS for setting in singles):
        return

    def differs(parts: Parts) -> bool:
        settings = lab.add([_setting(lab, parts)])
        compile_settings(lab, settings, share_of_budget=1)
        return outcomes(lab.run)[settings[0].name].verdict is Verdict.DIFFERS

    parts = frozenset(name for setting in singles if is_usable(now[setting.name]) for name in setting.disabled)
    if len(parts) > 1 and differs(parts):
        for part in sorted(parts):
            parts = parts - {part} if len(parts) > 2 and differs(parts - {part}) else parts
        lab.promote([_setting(lab, parts)])


def _try(lab: Lab, sets: list[Parts], however_late: bool = False) -> None:
    sets = list(dict.fromkeys(sets))
    for start in range(0, len(sets), BATCH):
        if not (however_late or _has_time(lab)):
            lab.note("The search ran out of time before it had tried every pair. A larger --budget goes further.")
            return
        settings = lab.add(_setting(lab, parts) for parts in sets[start : start + BATCH])
        share = 1 if however_late else _seconds_to_search(lab) / max(lab.time_left(), 1)
        compile_settings(lab, settings, share_of_budget=share)
        _screen(lab, settings)


def _screen(lab: Lab, settings: list[Setting]) -> None:
    """Only leaders get more than one round, and none more than can merely nominate it."""
    for rounds in range(MIN_ROUNDS if lab.options.objective == "time" and lab.has_device else 0):
        now = outcomes(lab.run)
        bar = max(0.8 * max(rough_gain(lab.run, outcome) for outcome in now.values()), 1 + lab.options.min_effect)
        due = {
            outcome.timed_as
            for outcome in (now[setting.name] for setting in settings)
            if is_usable(outcome) and outcome.timing and outcome.timing.open and outcome.timing.rounds == rounds
            if not rounds or rough_gain(lab.run, outcome) > bar
        }
        if due and lab.time_left() > 0:
            time_together(lab, [lab.run.setting(name) for name in due if name], profile=False)


def _leader(lab: Lab) -> Parts:
    step = 1 + 2 * lab.options.min_effect

    def score(outcome: Outcome) -> float:
        return float(rough_gain(lab.run, outcome) / step ** max(len(_parts(outcome.setting)) - 1, 0))

    plain = [o for o in outcomes(lab.run).values() if _parts(o.setting) and not o.setting.cuts]
    leader = max(plain, key=score, default=None)
    return _parts(leader.setting) if leader and score(leader) > 1 + lab.options.min_effect else frozenset()


def _time_compiling(lab: Lab, settings: list[Setting]) -> None:
    """One at a time and with no dump, since the first compiles shared the machine."""
    start = time.monotonic()
    while due := [s for s in settings if compile_judgement(lab.run, s.name).open]:
        if lab.time_left() < 0 or time.monotonic() - start > DEFAULT_SECONDS:
            return
        round_ = Round(lab.host)
        lab.say(f"Round {len(lab.run.rounds) + 1}: compile time")
        for setting in random.sample([lab.run.setting(BASELINE), *due], len(due) + 1):
            with lab.spawn(setting) as worker:
                try:
                    facts = lab.compile_in(worker, setting, reuse=False)
                except WorkerFailed as failure:
                    return lab.note(f"`{setting.name}` failed to compile again: {failure}")
            round_.compile_seconds[setting.name] = sum(cost["compile_seconds"] for cost in facts.values())
        lab.run.add_round(round_)


def _has_time(lab: Lab) -> bool:
    return _seconds_to_search(lab) > 0


def _seconds_to_search(lab: Lab) -> float:
    budget = lab.options.budget or DEFAULT_SECONDS
    # Confirming a compile time takes two sets of rounds, each of which compiles the baseline.
    rounds = 2 * MIN_ROUNDS + 3 if lab.options.objective == "compile-time" else 0
    return min(SEARCH_SHARE * budget, budget - rounds * (lab.compile_seconds or 0)) - lab.elapsed()


def _parts(setting: Setting) -> Parts:
    return frozenset(setting.disabled + setting.flags)


def _setting(lab: Lab, parts: Parts) -> Setting:
    known = next((s for s in lab.run.header.settings if _parts(s) == parts and not s.cuts), None)
    flags = tuple(sorted(part for part in parts if part.startswith("-")))
    disabled = tuple(sorted(parts.difference(flags)))
    return known or Setting(" ".join(filter(None, [",".join(disabled), *flags])), disabled, flags, trial=True)
