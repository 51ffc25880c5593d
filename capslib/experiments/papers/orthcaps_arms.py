"""OrthCaps' experiments, each as a list of studies."""

import copy
import math
import random
from dataclasses import replace
from typing import Any

from capslib.analysis import redundant_types
from capslib.datasets import Data
from capslib.experiments import measures
from capslib.experiments.mechanisms import weight_error
from capslib.experiments.search import Search
from capslib.experiments.study import Arm, Scale, Study
from capslib.experiments.trial import Carry, Watch
from capslib.models import Classifier, remove_types
from capslib.training import Recipe, get_recipe

S = "orthcaps-s"
D = "orthcaps-d"
SIMPLIFIED = {"routing": "simplified"}
OFF = {"attention": False}
BITING = {"primary_relu": True}  # signed primary capsules leave pruning next to nothing to do


def capsnet(scale: Scale, **options: Any) -> dict[str, Any]:
    """Return CapsNet's options where it is not itself the subject: narrow on a laptop."""
    return {"decoder": False, **scale.small({"width": 32, "types": 8}, {}), **options}


def seven(scale: Scale, label: str, one: Arm) -> Arm:
    """Return an ensemble of `one`. Its members learn alone, so they keep the rate found for one."""
    options = {"member": one.model, "members": 7}
    options |= {"member_options": scale.options(one.model, one.options)}
    return Arm(label, "ensemble", options, large=True, rate_of=one)


def ensembles(scale: Scale, classic: Arm, ar: Arm) -> list[Arm]:
    """Table 1's ensembles: at their printed sizes, and of the full members that its FLOPs imply.

    Only the paper scale runs both. docs/readings.md gives the reasons.
    """
    narrow_classic = replace(classic, options={**classic.options, "width": 32, "types": 8})
    narrow_ar = replace(ar, options={**ar.options, "dim": 10})
    printed = {"7 CapsNets": narrow_classic, "7 AR-CapsNets": narrow_ar}  # 5.8M and 6.3M in all
    full = {"7 full CapsNets": classic, "7 full AR-CapsNets": ar}
    members = scale.small({"7 CapsNets": classic, "7 AR-CapsNets": ar}, printed | full)
    return [seven(scale, label, member) for label, member in members.items()]


def accuracy(scale: Scale) -> list[Study]:
    """Table 1: the accuracy, parameters and FLOPs of S, D and the baselines."""
    small_em = {"width": 64, "primary_types": 8, "hidden_types": 16, "size": 20, "ramp": 300}
    small_em["iterations"] = 2  # with 3 it learns far more slowly, on validation data
    ar = Arm("AR-CapsNet", "ar-capsnet", large=True)
    classic = Arm("CapsNet", "capsnet", {"decoder": False}, large=True)
    shallow = [
        Arm("OrthCaps-S", S),
        Arm("OrthCaps-S, off", S, OFF),
        Arm("Efficient-CapsNet", "efficient-capsnet"),
        Arm("7-layer CNN", "cnn7", large=True),
        ar,
        classic,
        Arm("EM-CapsNet", "em-capsnet", scale.small(small_em, {})),
    ]
    deep = [
        Arm("OrthCaps-D simplified", D, SIMPLIFIED),
        Arm("OrthCaps-D simplified, off", D, SIMPLIFIED | OFF),
        Arm("OrthCaps-D complete", D),
        Arm("OrthCaps-D complete, off", D, OFF),
        Arm("Inverted dot-product", "resnet20-idpa"),
        Arm("DeepCaps", "deepcaps", large=True),
        Arm("VGG-16", "vgg16", large=True),
        Arm("ResNet-18", "resnet18", large=True),
        *ensembles(scale, classic, ar),
    ]
    both = shallow + deep
    cells = {"fashion-mnist": both, "mnist": both, "cifar10": both, "cifar100": deep}
    cells |= {"svhn": shallow, "smallnorb": shallow}
    recipe = replace(scale.recipe("orthcaps"), batch_size=scale.small(128, 512))
    return [Study(name, arms, recipe, measures.cost) for name, arms in cells.items()]


def ablations(scale: Scale) -> list[Study]:
    """S at the paper's size, against itself without each of its four ideas."""
    changes: dict[str, dict[str, Any]] = {
        "OrthCaps-S": {},
        "no attention": OFF,
        "no pruning": {"prune": False},
        "no orthogonality": {"orthogonality": "none"},
        "softmax": {"normaliser": "softmax"},
        # The preset's mask removes little after one epoch. Capsules that are more alike feed it.
        "similar capsules": {"primary_mean": 0.85},
        "similar capsules, no pruning": {"primary_mean": 0.85, "prune": False},
    }
    arms = [Arm(label, S, {"preset": "paper", **change}) for label, change in changes.items()]
    recipe = scale.small(Recipe(epochs=1, batch_size=32), scale.recipe("orthcaps"))
    return [Study("fashion-mnist", arms, recipe, measures.cost, search=Search(), whole=True)]


def redundancy(scale: Scale) -> list[Study]:
    """Fig. 1: the share of similar primary capsules, before and after pruning."""
    arms = [
        Arm("CapsNet", "capsnet", capsnet(scale)),
        Arm("OrthCaps-S", S, scale.small({}, {"primary_relu": False})),
        Arm("OrthCaps-S with ReLU", S, BITING),
    ]
    return [Study("mnist", arms, scale.recipe("orthcaps"), measures.redundancy)]


def activations(scale: Scale) -> list[Study]:
    """Figs. 5a and 8: three activations, shallow and deep, with and without shortcuts."""
    kinds = {"Capsule ReLU": "capsule-relu", "squash": "squash", "BatchNorm": "batchnorm-squash"}
    arms = [Arm(f"shallow, {name}", S, {"activation": kind}) for name, kind in kinds.items()]
    # The preset starts each block at zero, which would leave its layers no gradient to measure.
    deep = SIMPLIFIED | scale.small({"types": 4}, {"zero_init_residual": False})
    for depth, shortcuts in (("deep", True), ("deep with no shortcuts", False)):
        options = deep | {"shortcuts": shortcuts}
        arms += [Arm(f"{depth}, {n}", D, options | {"activation": k}) for n, k in kinds.items()]
    short = {"epochs": scale.epochs, "batch_size": 64}
    recipe = get_recipe("orthcaps-activations", **scale.small(short, {}))
    return [Study("cifar10", arms, recipe, measures.gradients)]


def routing(scale: Scale) -> list[Study]:
    """Fig. 5b: attention against dynamic routing, entmax against softmax, orthogonal or not."""
    dynamic = {"routing": "dynamic"}
    plain = {"normaliser": "softmax", "orthogonality": "none"}
    arms = [
        Arm("attention, entmax, orthogonal", S),
        Arm("attention, softmax, orthogonal", S, {"normaliser": "softmax"}),
        Arm("attention, softmax", S, plain),
        Arm("attention off", S, OFF),
        Arm("dynamic, entmax, orthogonal", S, dynamic),
        Arm("dynamic, softmax", S, dynamic | plain),
        Arm("dynamic, softmax, 2 iterations", S, dynamic | plain | {"iterations": 2}),
    ]
    return [Study("mnist", arms, scale.recipe("orthcaps"), measures.speed)]


def all_types(fresh: Classifier, trained: Classifier, data: Data, seed: int) -> Classifier:
    return copy.deepcopy(trained)


def surplus(model: Classifier) -> int:
    """The paper's S loses a sixth of its weights. Under the dense stem, a quarter of the types."""
    return math.ceil(model.options["types"] / (4 if model.options.get("stem") == "dense" else 6))


def without_redundant(fresh: Classifier, trained: Classifier, data: Data, seed: int) -> Classifier:
    return remove_types(trained, redundant_types(trained, data.val.images[:1000], surplus(trained)))


def without_random(fresh: Classifier, trained: Classifier, data: Data, seed: int) -> Classifier:
    total = trained.options["types"]
    return remove_types(trained, random.Random(seed).sample(range(total), surplus(trained)))


def after_removal(name: str, whole: Arm, recipe: Recipe) -> list[Arm]:
    """List three brief continuations of `whole`: with all its types, and twice with fewer."""
    brief = {"epochs": math.ceil(recipe.epochs / 5)}
    carries = {
        "kept": Carry("all_types", all_types),
        "by cosine": Carry("without_redundant", without_redundant),
        "at random": Carry("without_random", without_random),
    }
    return [
        Arm(f"{name}, {how}", whole.model, whole.options, brief, whole, carry)
        for how, carry in carries.items()
    ]


def pruning(scale: Scale) -> list[Study]:
    """Fig. 5c: the pruning mask, and removing a sixth of the types by cosine or at random."""
    recipe = scale.recipe("orthcaps")
    unpruned = scale.small(BITING, {"types": 16})  # the paper's 127K
    arms = []
    for name, model, options in (("S", S, unpruned), ("CapsNet", "capsnet", capsnet(scale))):
        whole = Arm(f"{name}, no mask", model, options | {"prune": False})
        arms += [whole, Arm(f"{name}, mask", model, options | {"prune": True})]
        arms += after_removal(name, whole, recipe)
    arms += [Arm("CapsNet, mask on each", "capsnet", capsnet(scale, prune_each=True))]
    return [Study("mnist", arms, recipe, measures.masking)]


def depth(scale: Scale) -> list[Study]:
    """Fig. 6: similarity by depth. The last arm scales its scores in the other way."""
    base = SIMPLIFIED | BITING
    free = {"orthogonality": "none"}
    arms = [
        Arm("pruned and orthogonal", D, base),
        Arm("pruned only", D, base | free),
        Arm("neither", D, base | free | {"prune": False}),
        scale.small(
            Arm("printed scale", D, base | {"printed_scale": True}),
            Arm("scaled by the map", D, base | {"printed_scale": False}),
        ),
    ]
    name = scale.small("fashion-mnist", "cifar10")
    return [Study(name, arms, scale.recipe("orthcaps"), measures.depth)]


def attacks(scale: Scale) -> list[Study]:
    """Table 4: accuracy under PGD, and the time and the queries that an attack needs."""
    arms = [
        Arm("OrthCaps-S", S),
        Arm("CapsNet", "capsnet", capsnet(scale)),
        Arm("OCNN", "cnn7", {"orthogonality": "ocnn", "penalty_weight": 0.1}, large=True),
        Arm("7-layer CNN", "cnn7", large=True),
    ]
    sevens = [seven(scale, arm.label, arm) for arm in arms]
    recipe = replace(scale.recipe("orthcaps"), shift=0, flip=False)
    passes = 80 * scale.attacked + 200 * scale.queried
    return [Study("cifar10", scale.small(arms, sevens), recipe, measures.pgd, passes)]


def orthogonality(scale: Scale) -> list[Study]:
    """Table 5 and Fig. 7b: orthogonality and loss over training, in S and in CapsNet."""
    kinds = ("householder", "soft", "none")
    shallow = [Arm(f"S, {kind}", S, {"orthogonality": kind}) for kind in kinds]
    classic = [Arm(f"CapsNet, {k}", "capsnet", capsnet(scale, orthogonality=k)) for k in kinds]
    watch = Watch("weight_error", weight_error)
    return [
        Study(name, arms, scale.recipe("orthcaps"), measures.keys, watch=watch)
        for name, arms in (("mnist", shallow + classic), ("svhn", shallow))
    ]


def filters(scale: Scale) -> list[Study]:
    """Fig. 7a: how alike a ResNet's filters are, by weights and by guided backpropagation."""
    model = scale.small("resnet20", "resnet18")
    size = scale.small({"width": 8}, {})
    kinds = ("householder", "ocnn", "soft", "none")
    arms = [Arm(kind, model, size | {"orthogonality": kind}) for kind in kinds]
    return [Study("cifar10", arms, scale.recipe("orthcaps"), measures.filters, 2_000)]
