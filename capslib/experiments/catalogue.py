"""The experiments, by name."""

from collections.abc import Callable

from capslib._support.names import check_name
from capslib.experiments.papers import orthcaps_arms, rvc_arms, transfer_arms
from capslib.experiments.study import SCALES, Scale, Study

EXPERIMENTS: dict[str, Callable[[Scale], list[Study]]] = {
    "rvc-heads": rvc_arms.heads,
    "rvc-end-to-end": rvc_arms.end_to_end,
    "rvc-poses": rvc_arms.poses,
    "rvc-viewpoints": rvc_arms.viewpoints,
    "rvc-attacks": rvc_arms.attacks,
    "orthcaps-accuracy": orthcaps_arms.accuracy,
    "orthcaps-ablations": orthcaps_arms.ablations,
    "orthcaps-redundancy": orthcaps_arms.redundancy,
    "orthcaps-activations": orthcaps_arms.activations,
    "orthcaps-routing": orthcaps_arms.routing,
    "orthcaps-pruning": orthcaps_arms.pruning,
    "orthcaps-depth": orthcaps_arms.depth,
    "orthcaps-attacks": orthcaps_arms.attacks,
    "orthcaps-orthogonality": orthcaps_arms.orthogonality,
    "orthcaps-filters": orthcaps_arms.filters,
    "transfer": transfer_arms.transfer,
}


LEADERBOARD = "leaderboard"  # it runs and is stored like them, but belongs to no paper


def list_experiments() -> list[str]:
    """Return the names of the papers' experiments, which `reproduce` takes."""
    return list(EXPERIMENTS)


def check_experiment(name: str, scale: str) -> None:
    check_name(name, [*EXPERIMENTS, LEADERBOARD], "experiment")
    check_name(scale, SCALES, "scale")
