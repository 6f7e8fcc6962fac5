"""Times a workload against its second capture."""

from hloprobe.interventions import OtherCapture
from hloprobe.race.compile_settings import compile_all
from hloprobe.race.context import Context
from hloprobe.race.goals import HowDifferent
from hloprobe.race.race import race
from hloprobe.run.records import BASELINE, Setting


def compare(context: Context) -> None:
    run = context.run
    first, second = (run.captures[number].environment.versions for number in (0, 1))
    name = " ".join(next(iter(second.items()))) if first != second else run.header.pythons[1]
    name = str(run.header.other_source.label) if run.header.other_source else name
    settings = run.plan([Setting(f"{name} (second)" if name == BASELINE else name, (OtherCapture(1),))])
    compile_all(context, settings)
    race(context, settings, HowDifferent(context.options.min_effect, context.patience))
