"""Every picture of a fold's experiment."""

from cgda.report.evidence import Evidence, Picture
from cgda.report.predictions import roc_picture
from cgda.report.quality import quality_pictures
from cgda.report.selection import confidence_picture, feature_pictures
from cgda.report.sheets import scene_pictures, sheet_pictures
from cgda.report.sweeps import sweep_pictures


def draw(evidence: Evidence) -> dict[str, list[Picture]]:
    """The pictures, by their place on the page."""
    return {
        "sweeps": sweep_pictures(evidence.details),
        "arms": [roc_picture(evidence)],
        "selection": [confidence_picture(evidence), *feature_pictures(evidence)],
        "scenes": scene_pictures(evidence.scenes),
        "sheets": sheet_pictures(evidence),
        "quality": quality_pictures(generated.quality, generated.judge) if (generated := evidence.generated) else [],
    }
