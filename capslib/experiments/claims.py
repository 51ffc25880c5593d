"""The papers' claims, each as a comparison of an arm with its control. The figures are theirs."""

from collections.abc import Iterator
from itertools import product
from typing import NamedTuple


class Claim(NamedTuple):
    """`arm` should come out `expect` than `control`: "higher", "lower" or "no lower".

    Of several arms or controls, the best on validation data stands for all.
    """

    experiment: str
    data: str
    text: str
    paper: str
    arm: str | tuple[str, ...]
    control: str | tuple[str, ...]
    metric: str = "accuracy"
    expect: str = "higher"
    control_metric: str = ""  # if it is another than `metric`


SOURCES = {
    "rvc-heads": "RVC, Table 1",
    "rvc-poses": "RVC, Tables 3 and 4",
    "rvc-viewpoints": "RVC, Table 2",
    "rvc-attacks": "RVC, Fig. 4",
    "orthcaps-accuracy": "OrthCaps, Table 1",
    "orthcaps-redundancy": "OrthCaps, Fig. 1",
    "orthcaps-activations": "OrthCaps, Figs. 5a and 8",
    "orthcaps-routing": "OrthCaps, Fig. 5b",
    "orthcaps-pruning": "OrthCaps, Fig. 5c",
    "orthcaps-depth": "OrthCaps, Fig. 6",
    "orthcaps-attacks": "OrthCaps, Table 4",
    "orthcaps-orthogonality": "OrthCaps, Table 5 and Fig. 7b",
    "orthcaps-filters": "OrthCaps, Fig. 7a",
    "transfer": "A pretrained backbone",
}
NONE = "not tested"  # the paper has no such control
RIVALS = ("dynamic", "EM", "self-routing", "inverted")
MATCHED = "novel at equal familiar"


def rvc_claims() -> Iterator[Claim]:
    table = {  # RVC, the plain ResNet, the best rival
        "fashion-mnist": (94.13, 92.5, 94.01),
        "cifar10": (91.7, 92.06, 92.03),
        "cifar100": (70.69, 69.15, 69.52),
    }
    for data, (rvc, plain, rival) in table.items():
        at = "rvc-heads", data
        yield Claim(
            *at,
            "RVC matches the plain ResNet",
            f"{rvc}% against {plain}%",
            "RVC",
            "linear",
            expect="no lower",
        )
        word, expect = ("beats", "higher") if rvc > rival else ("matches", "no lower")
        yield Claim(
            *at,
            f"RVC {word} the best rival",
            f"{rvc}% against {rival}%",
            "RVC",
            RIVALS,
            expect=expect,
        )
        yield Claim(*at, "Its attention helps", NONE, "RVC", "RVC, off")
    for arm, figure in (("dynamic", 52.11), ("EM", 39.05)):
        text = f"With 100 classes, {arm} routing falls behind"
        yield Claim(*at, text, f"{figure}% against 69.15%", arm, "linear", expect="lower")

    at, told = ("rvc-poses", "fashion-mnist"), "CNN, told the class"
    yield Claim(*at, "A nudged pose keeps its class", "pictures only", "RVC", "CNN", "class_kept")
    yield Claim(*at, "That is the capsule's doing", NONE, "RVC", told, "class_kept")
    yield Claim(
        *at,
        "Its dimensions draw different things",
        "pictures only",
        "RVC",
        told,
        "overlap",
        "lower",
    )

    azimuth, elevation = "90.4% against 77.6%", "90.5% against 81.0%"
    views = {"mnist, rotated": NONE, "mnist, affNIST-style": NONE}
    for data, paper in (
        views | {"smallnorb, azimuth": azimuth, "smallnorb, elevation": elevation}
    ).items():
        at = "rvc-viewpoints", data
        yield Claim(*at, "RVC knows novel views better than a CNN", paper, "RVC", "linear", MATCHED)
        if data in views:
            yield Claim(
                *at, "RVC knows them better than its rivals", NONE, "RVC", RIVALS[:3], MATCHED
            )
            yield Claim(
                *at,
                "OrthCaps-S knows them better than a CNN",
                NONE,
                "OrthCaps-S",
                "linear",
                MATCHED,
            )

    at, curve = ("rvc-attacks", "cifar10"), "a lower curve"
    for name, epsilon in product(("fgsm", "bim"), (0.01, 0.05)):
        text = f"{name.upper()} at {epsilon} succeeds less against RVC"
        yield Claim(*at, text, curve, "RVC", "linear", f"{name}_{epsilon}", "lower")
    for head in RIVALS[:3]:  # one row each: the most accurate need not be the most robust
        text = f"BIM succeeds less against RVC than against {head}"
        yield Claim(*at, text, curve, "RVC", head, "bim_0.05", "lower")
    others = {"PGD on the logit margin": "pgd", "The vote attack": "votes", "SimBA": "simba"}
    for attack, name in others.items():
        text = f"{attack} succeeds less against RVC"
        other = "pgd_0.05" if name == "votes" else ""  # a linear head casts no votes
        yield Claim(*at, text, NONE, "RVC", "linear", f"{name}_0.05", "lower", other)


def accuracy_claims() -> Iterator[Claim]:
    shallow = ("Efficient-CapsNet", "7-layer CNN", "AR-CapsNet", "CapsNet", "EM-CapsNet")
    sevens, s = ("7 CapsNets", "7 AR-CapsNets"), "OrthCaps-S"
    deep = ("Inverted dot-product", "DeepCaps", "VGG-16", "ResNet-18")
    table = {
        "fashion-mnist": NONE,
        "mnist": "99.68% against 99.58%",
        "cifar10": "87.92% against 85.39%",
        "svhn": "96.26% against 93.12%",
        "smallnorb": "98.30% against 97.46%",
    }
    for data, paper in table.items():
        yield Claim("orthcaps-accuracy", data, "S beats the shallow baselines", paper, s, shallow)
    at = "orthcaps-accuracy", "fashion-mnist"
    yield Claim(*at, "S's attention helps", NONE, s, f"{s}, off")
    for form in ("simplified", "complete"):
        yield Claim(
            *at,
            f"D's {form} attention helps",
            NONE,
            f"OrthCaps-D {form}",
            f"OrthCaps-D {form}, off",
        )
    table = {
        "fashion-mnist": "94.60% against 93.32%",
        "mnist": "99.72% against 99.46%",
        "cifar10": "90.56% against 95.10%",
        "cifar100": "70.56% against 77.60%",
    }
    both = "OrthCaps-D simplified", "OrthCaps-D complete"
    for data, paper in table.items():
        text = "D keeps up with the deep baselines"
        yield Claim("orthcaps-accuracy", data, text, paper, both, deep, expect="no lower")
    yield Claim(*at, "D beats the ensembles of seven", "94.60% against 91.73%", both, sevens)


def ablation_claims() -> Iterator[Claim]:
    at, net = ("orthcaps-redundancy", "mnist"), "CapsNet"
    yield Claim(
        *at,
        "Training leaves CapsNet's capsules alike",
        "48.2% of pairs",
        net,
        net,
        "similar",
        "higher",
        "untrained_similar",
    )
    for arm in (net, "OrthCaps-S"):
        yield Claim(
            *at,
            f"Pruning makes {arm}'s less alike",
            "a histogram",
            arm,
            arm,
            "similar_after",
            "lower",
            "similar",
        )

    at, bare = ("orthcaps-activations", "cifar10"), "deep with no shortcuts"
    for net in ("deep", bare):
        yield Claim(
            *at,
            f"Squash fails when {net}",
            "near 10%",
            f"{net}, squash",
            f"{net}, BatchNorm",
            expect="lower",
        )
    for net in ("shallow", "deep", bare):
        rivals = f"{net}, squash", f"{net}, BatchNorm"
        yield Claim(
            *at, f"Capsule ReLU is best when {net}", "a curve", f"{net}, Capsule ReLU", rivals
        )

    at, full = ("orthcaps-routing", "mnist"), "attention, entmax, orthogonal"
    dynamic = "dynamic, entmax, orthogonal", "dynamic, softmax", "dynamic, softmax, 2 iterations"
    soft, plain = "attention, softmax, orthogonal", "attention, softmax"
    yield Claim(*at, "Attention beats dynamic routing", "99.69% against 99.51%", full, dynamic)
    yield Claim(*at, "It is faster too", "1 against 0.75 and 0.82", full, dynamic, "speed")
    yield Claim(*at, "Entmax and orthogonality help", "99.69% against 99.62%", full, plain)
    yield Claim(*at, "Entmax alone helps", NONE, full, soft)
    yield Claim(*at, "Orthogonality alone helps", NONE, soft, plain)
    yield Claim(*at, "Attention beats no attention", NONE, full, "attention off")

    at = "orthcaps-pruning", "mnist"
    for net, paper in (("S", "99.69% against 99.63%"), ("CapsNet", "99.45% against 99.42%")):
        yield Claim(*at, f"The mask helps {net}", paper, f"{net}, mask", f"{net}, no mask")
        pruned = f"{net}, by cosine"
        yield Claim(
            *at,
            f"{net} can lose types at no cost",
            paper,
            pruned,
            f"{net}, kept",
            expect="no lower",
        )
        text = f"The cosine chooses {net}'s better than chance"
        yield Claim(*at, text, NONE, pruned, f"{net}, at random")
    each = "CapsNet, mask on each", "CapsNet, no mask"
    yield Claim(*at, "A mask on single capsules helps CapsNet", paper, *each)

    at, both = ("orthcaps-depth", "fashion-mnist"), "pruned and orthogonal"
    pairs = {"Orthogonality": (both, "pruned only"), "Pruning": ("pruned only", "neither")}
    for cause, arms in pairs.items():
        for which, metric in (("the deepest", "similar_last"), ("all layers'", "similar_mean")):
            text = f"{cause} keeps {which} capsules apart"
            yield Claim(*at, text, "a histogram", *arms, metric, "lower")

    at, s = ("orthcaps-attacks", "cifar10"), "OrthCaps-S"
    yield Claim(
        *at, "S outlasts CapsNet under PGD", "23.52% against 14.62%", s, "CapsNet", "pgd_accuracy"
    )
    yield Claim(
        *at, "S outlasts a CNN under PGD", "23.52% against 0.35%", s, "7-layer CNN", "pgd_accuracy"
    )
    yield Claim(
        *at, "Also under PGD on the logit margin", NONE, s, "7-layer CNN", "margin_accuracy"
    )
    yield Claim(
        *at, "S takes more queries than CapsNet", "69K against 48K", s, "CapsNet", "queries"
    )
    yield Claim(*at, "S takes more queries than OCNN", "69K against 46K", s, "OCNN", "queries")
    yield Claim(
        *at,
        "S takes longer to attack than CapsNet",
        "346 s against 199 s",
        s,
        "CapsNet",
        "pgd_seconds",
    )

    at, error = ("orthcaps-orthogonality", "mnist"), ("weight_error", "lower")
    yield Claim(
        *at,
        "Householder keeps S's matrix orthogonal",
        "0.012, on SVHN",
        "S, householder",
        "S, soft",
        *error,
    )
    yield Claim(
        *at,
        "It lowers the error of the keys",
        "0.012, on SVHN",
        "S, householder",
        "S, none",
        "key_error",
        "lower",
    )
    exact, soft = "CapsNet, householder", "CapsNet, soft"
    yield Claim(*at, "It keeps CapsNet's matrices orthogonal", "a curve", exact, soft, *error)
    yield Claim(
        *at, "It gives CapsNet a lower loss", "a curve", exact, "CapsNet, none", "loss", "lower"
    )

    at = "orthcaps-filters", "cifar10"
    for metric, what in (("weight_similarity", "weights"), ("guided_similarity", "responses")):
        for control, than in (("ocnn", "OCNN"), ("none", "no constraint")):
            text = f"Householder parts the filters' {what} more than {than}"
            yield Claim(*at, text, "a histogram", "householder", control, metric, "lower")


def own_claims() -> Iterator[Claim]:
    at, frozen = ("transfer", "cifar10, 50 a class"), "frozen, dynamic"
    yield Claim(*at, "A pretrained backbone helps", NONE, frozen, "from nothing, dynamic")
    yield Claim(*at, "Fine-tuning it helps more", NONE, "fine-tuned, dynamic", frozen)
    yield Claim(*at, "Capsules on it beat a linear layer", NONE, frozen, "frozen, linear")
    yield Claim(*at, "Their routing helps", NONE, frozen, f"{frozen}, off")


CLAIMS = [*rvc_claims(), *accuracy_claims(), *ablation_claims(), *own_claims()]
