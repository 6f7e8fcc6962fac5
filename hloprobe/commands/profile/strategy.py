"""Times and traces the baseline, and nothing else."""

from hloprobe.race.context import Context


def profile(context: Context) -> None:
    run = context.run
    if not run.has_device:
        return
    context.say("Timing and tracing it")
    for round_ in context.executor.profile():
        run.add_round(round_)
    run.header.device_limits = context.executor.device_limits()
    run.save_header()
