"""The first screen of a report, and the terminal's last lines: what the model is, how good, and how far to trust it."""

from typing import Any

from cgda.report import wording
from cgda.report.wording import Details, Scores, counted, listed, score, score_range

Summary = dict[str, str]  # by heading
HARMLESS_LEAK = 0.005  # of the test set, which cannot raise its accuracy by more
WIDE = 0.2  # an interval of accuracy that leaves the question open
NOTHING_DELIVERED = "No model was delivered: the arm to deliver was skipped, collapsed to one class or diverged."
UNMEASURED = "; to measure what they add, put recommended_labels_only among the arms in params.yaml"
LEFT_OUT = ": the recipe left them out"
UNORDERED = (
    "Test and training images share a fixed view. If they are video frames whose names are out of order, both may show "
    "the same objects, and the score means little: give groups or track ids."
)
# The pairs of arms that can say whether these images helped, the most direct first.
TESTS = {
    "unlabelled": (("recommended", "recommended_labels_only"), ("mixmatch", "mixup"), ("mixmatch", "detector_labels")),
    "synthetic": (("cgda", "mixmatch"), ("cgda_labelled", "ref_all"), ("synthetic_only", "detector_labels")),
}


def of_scores(scores: Scores) -> Summary:
    return {"What it is": _classes(scores), "How good it is": _quality(scores), "How far to trust that": _trust(scores)}


def of_fold(details: Details, simulated: bool = False) -> Summary:
    if not (scores := model_scores(details)):
        return {"What it is": NOTHING_DELIVERED}
    summary = of_scores(scores)
    summary["What it is"] += f" {_identity(details)}"
    if simulated:
        summary["How far to trust that"] += " The data is simulated, and says nothing of real images."
    return summary | {"What helped": _extra_images(details)}


def model_scores(details: Details) -> Scores | None:
    """The delivered model's, in the form that `cgda evaluate` gives."""
    return details["model"] and details["model"] | {key: details[key] for key in ("detection", "whole_images")}


def _classes(scores: Scores) -> str:
    classes = scores["classes"]
    return f"A classifier that tells apart {len(classes):,} classes: {listed(classes)}."


def _identity(details: Details) -> str:
    model = details["delivered_model"]
    learnt = [f"{model[kind]:,} {kind}" for kind in ("labelled", "unlabelled", "synthetic") if model[kind]]
    sources = " and ".join(filter(None, [", ".join(learnt[:-1]), learnt[-1]]))
    noun = "images" if details["whole_images"] else "boxes cut from frames"
    return f"It is {model['description']}. It learnt from {sources} {noun}."


def _quality(scores: Scores) -> str:
    count, present = scores["count"], [each["count"] for each in scores["classes"].values() if each["count"]]
    tested = counted(count, f"test {wording.item(scores)}") + ("" if scores["whole_images"] else " in labelled boxes")
    text = f"Of {tested} it named {round(scores['accuracy'] * count):,} rightly, or {score(scores['accuracy'])}"
    text += f"; always giving the commonest class would get {max(present) / count:.0%}."
    if abs(scores["accuracy"] - scores["balanced_accuracy"]) > 0.03:
        text += f" With every class counting alike, it scores {score(scores['balanced_accuracy'])}."
    return f"{text} {whole_frames(scores['detection'])}" if scores["detection"] else text


def whole_frames(detection: Scores) -> str:
    frames, every = counted(detection["frames"], "whole frame"), detection["of_frames"]
    return (
        f"Left to search {frames}{f' (a sample of {every:,})' if detection['frames'] < every else ''}, it found and "
        f"named {detection['found']:,} of {counted(detection['objects'], 'object')}, with "
        f"{counted(detection['false_alarms'], 'false alarm')}."
    )


def _trust(scores: Scores) -> str:
    noun, clean, bounds = wording.item(scores), scores["clean"], scores["intervals"]["accuracy"]
    parts = []
    if scores["leaked"]:
        flatters = not clean or scores["leaked"] > HARMLESS_LEAK * scores["count"]
        parts.append(
            f"{'That is likely too high: training' if flatters else 'Training'} saw {scores['leaked']:,} of the "
            f"{scores['count']:,} {noun}s, their copies or their scenes."
        )
        bounds = clean and clean["intervals"]["accuracy"]
        rest = clean and f"On the other {clean['count']:,} it scores {score(clean['accuracy'])}."
        parts.append(rest or "It says nothing of new images.")
    if scores.get("unordered"):
        parts.append(UNORDERED)
    if bounds:
        opening = "Otherwise, on" if scores.get("unordered") else "On"
        parts.append(f"{opening} new {noun}s like these, expect {score_range(bounds)} (95% interval).")
    if bounds and bounds[1] - bounds[0] > WIDE:
        units = counted((clean or scores)["units"], "separate scene")
        parts.append(f"The test set is small, {units}: label more to narrow that.")
    if single := scores["single_objects"]:
        parts.append(f"A class that is one object or scene has a score that means little: {listed(single)}.")
    if untested := [name for name, each in scores["classes"].items() if not each["count"]]:
        parts.append(f"Not tested at all: {listed(untested)}.")
    if unknown := scores.get("unknown_labels"):
        parts.append(
            f"The scores leave out {counted(sum(unknown.values()), noun)} labelled {listed(unknown)}, which the model "
            "does not know. If a label is another name for a class, use --map LABEL=CLASS."
        )
    if problems := scores.get("problems"):
        parts.append(f"The data has {counted(problems, 'problem')}, which cgda check lists.")
    return " ".join(parts)


def _extra_images(details: Details) -> str:
    pools, claims = details["pools"], {(each["arm"], each["control"]): each for each in wording.claims(details)}
    parts, verdicts, model, delivered = [], [], details["delivered_model"], details["delivered"]
    for kind, pairs in TESTS.items():
        name = "Unlabelled images" if kind == "unlabelled" else "Synthetic (generated) images"
        opening = f"{name} are {'in it' if model[kind] else 'not in it'}"
        found = [claims[pair] for pair in pairs if pair in claims]
        own = [claim for claim in found if claim["arm"] == delivered]
        if kind == "unlabelled" and not model[kind] + pools["u_low"] + pools["u_high"] + pools["unlabelled"]:
            parts.append("There were no unlabelled images.")
        elif kind == "unlabelled" and delivered == "recommended" and not (own and model[kind]):
            # The papers' arms use them in quite another way, and so cannot speak for this model.
            parts.append(f"{opening}{UNMEASURED if model[kind] else LEFT_OUT}.")
        elif found:
            claim = (own or found)[0]
            parts.append(f"{opening}{_effect(details, claim)}.")
            verdicts.append(claim["verdict"])
        else:
            parts.append(f"{opening}, and were not tested.")
    if None in verdicts:
        parts.append(wording.why_no_verdict(details))
    return " ".join(parts)


def _effect(details: Details, claim: dict[str, Any]) -> str:
    where = "" if claim["arm"] == details["delivered"] else "in a trial on another model, "
    cause = "a method that uses them" if claim["control"] == "detector_labels" else "they"  # it also adds MixUp
    metric = "accuracy" if wording.headline(details) == "accuracy" else "ranking score (AUC)"
    outcome = {"unclear": "made no clear difference:", "helped": "helped:", "hurt": "hurt:", None: "gave"}
    size = f"{wording.points(claim['difference'])} points of {metric}"
    return f"; {where}{cause} {outcome[claim['verdict']]} {size}"
