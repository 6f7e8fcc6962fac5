"""What is known of a setting's outputs when they are not the baseline's, in words."""

from hloprobe import policy
from hloprobe.worker.evidence import Accuracy
from hloprobe.worker.messages import Outputs


def described(outputs: Outputs) -> str:
    first = f"{outputs.detail[:1].upper()}{outputs.detail[1:]}."
    return " ".join(filter(None, [first, judged(outputs.accuracy) if outputs.accuracy else ""]))


def judged(accuracy: Accuracy) -> str:
    if accuracy.is_within_noise and not accuracy.restores:
        said = (
            f"That is rounding: the baseline's own moves by {accuracy.moved:.2g}"
            " when the inputs change by one unit in the last place."
        )
        if accuracy.may_do_less_work:
            return f"{said} It can also change how long the loops run, so a gain under 2x is not confirmed."
        return said + (" Outputs so sensitive could also hide a real fault." if accuracy.moved > policy.CHAOTIC else "")
    if accuracy.errors is None:
        return ""
    theirs, ours = accuracy.errors
    if accuracy.restores:
        said = "This setting gives the result of the same ops run one by one, and the baseline does not."
    else:
        nearer = "The baseline is nearer" if theirs < ours else "This setting is nearer"
        said = f"{nearer} the same ops run one by one: the baseline's error is {theirs:.2g}, and this one's {ours:.2g}."
    if accuracy.wide_errors:
        said += " Against float64, the baseline's error is {:.2g}, and this one's {:.2g}.".format(*accuracy.wide_errors)
    return said + (
        " So it is as accurate as the baseline." if accuracy.is_as_accurate and not accuracy.restores else ""
    )
