"""What `auto` means for the frozen networks and the unlabelled crops. `init` reads this, so it loads no torch."""

from cgda.config.recipe import Recommended
from cgda.config.schema import Config
from cgda.errors import CgdaError
from cgda.training.weight_names import is_hub_name

FEWEST_LABELS = 100  # with fewer, little can be told apart, and frozen features are the safer guess
DEFAULT_FROZEN = (
    "timm/vit_small_patch14_dinov2.lvd142m",
    "timm/convnext_tiny.in12k_ft_in1k",
    "timm/tf_efficientnetv2_s.in21k",
)


def frozen_weights(settings: Recommended) -> tuple[str, ...]:
    """Whoever gives a file or null for `weights` means to stay offline, so `auto` then downloads nothing either."""
    offered = DEFAULT_FROZEN if settings.weights and is_hub_name(settings.weights) else ()
    weights = offered if settings.frozen == "auto" else settings.frozen
    if not weights and settings.choose in ("frozen", "both"):
        raise CgdaError(f"recommended.choose is {settings.choose}, which needs weights in recommended.frozen.")
    return () if settings.choose == "tuned" else weights


def uses_pretrained_detector(config: Config) -> bool:
    """A detector's weights of the user's own come first."""
    detector = config.detector
    return bool(config.recommended.weights and detector.pretrained_steps and not str(detector.model).endswith(".pt"))


def unlabelled_limit(settings: Recommended, classes: int) -> int:
    return min(max(250 * classes, 1000), 10_000) if settings.unlabelled == "auto" else settings.unlabelled
