"""Compares an answer with the right function, and with the typical slips."""

import reprlib
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor, tensor

Case = dict[str, Any]  # the arguments, by name and in order


@dataclass(frozen=True)
class Exercise:
    """The first of the `cases` is small enough to follow by hand."""

    right: Callable[..., Any]
    cases: list[Case]
    slips: dict[str, Callable[..., Any]]  # what to ask the learner, and the slip that earns it
    trained_through: bool = False  # must a gradient reach the first argument?


@dataclass(frozen=True)
class Verdict:
    """What a check found. It is true when the exercise is solved."""

    solved: bool
    message: str

    def __bool__(self) -> bool:
        return self.solved

    def _ipython_display_(self) -> None:
        """Show nothing: `check` has printed the message."""


def noise(*shape: int, seed: int = 0) -> Tensor:
    """Draw normal numbers, and leave the learner's own random stream alone."""
    return torch.randn(shape, generator=torch.Generator().manual_seed(seed))


def case(**arguments: Any) -> Case:
    """Name a case's arguments. Lists become tensors."""
    return {name: tensor(a) if isinstance(a, list) else a for name, a in arguments.items()}


def mark(exercise: Exercise, answer: Callable[..., Any]) -> Verdict:
    """Report the first case that `answer` gets wrong."""
    if not callable(answer):
        return Verdict(False, "pass the function itself, with no brackets after its name")
    results = [attempt(answer, given) for given in exercise.cases]
    if all(result is None or result is ... for result in results):
        return Verdict(False, "not yet solved (your function returns nothing)")
    for given, got in zip(exercise.cases, results, strict=True):
        fault = difference(got, attempt(exercise.right, given))
        if fault:
            return Verdict(
                False, f"{describe(given)}\n{fault}\n{advice(exercise, results)}".strip()
            )
        fault = side_effect(answer, given)
        if exercise.trained_through and not fault:
            fault = gradient_fault(answer, given)
        if fault:
            return Verdict(False, f"{describe(given)}\nthe values are right, but {fault}")
    return Verdict(True, f"solved ({len(results)} cases agree)")


def copies(given: Case) -> list[Any]:
    return [value.clone() if isinstance(value, Tensor) else value for value in given.values()]


def attempt(function: Callable[..., Any], given: Case) -> Any:
    """Return the result, or else the error. Numbers and pairs of tensors become one tensor."""
    try:
        result = function(*copies(given))
        if isinstance(result, tuple | list) and result and all(map(torch.is_tensor, result)):
            return torch.stack(list(result)).detach()
        return tensor(result) if isinstance(result, int | float) else result
    except Exception as error:
        return error


def difference(got: Any, wanted: Tensor) -> str:
    """Say how `got` differs from `wanted`, or return "" if it does not."""
    if isinstance(got, Exception):
        return f"your function raised {type(got).__name__}: {got}"
    if not isinstance(got, Tensor):
        return f"the result should be a tensor, but is {reprlib.repr(got)}."
    if got.shape != wanted.shape:
        return f"the result should have the shape {list(wanted.shape)}, but has {list(got.shape)}."
    if same(got, wanted):
        return ""
    if wanted.numel() <= 12:
        return f"the result should be {show(wanted)}, but is {show(got)}."
    worst = (got.cpu().double() - wanted).abs().nan_to_num(torch.inf).argmax()
    place = [int(index) for index in torch.unravel_index(worst, wanted.shape)]
    return f"entry {place} should be {show(wanted.take(worst))}, but is {show(got.take(worst))}."


def same(a: Tensor, b: Tensor) -> bool:
    """Compare two results, with room for an ε in a divisor."""
    return a.shape == b.shape and torch.allclose(a.cpu().double(), b.cpu().double(), 1e-3, 2e-4)


def advice(exercise: Exercise, results: list[Any]) -> str:
    """Name a slip that gives the answer's wrong results, wherever both give a finite one."""
    for question, slip in exercise.slips.items():
        triples = [
            (got, attempt(slip, given), attempt(exercise.right, given))
            for got, given in zip(results, exercise.cases, strict=True)
        ]
        usable = [triple for triple in triples if all(map(finite, triple))]
        matches = all(same(got, slipped) for got, slipped, _ in usable)
        if matches and any(not same(got, wanted) for got, _, wanted in usable):
            return question
    if any(isinstance(result, Tensor) and not finite(result) for result in results):
        return "Does something divide by zero?"
    return ""


def finite(result: Any) -> bool:
    return isinstance(result, Tensor) and bool(result.isfinite().all())


def side_effect(answer: Callable[..., Any], given: Case) -> str:
    arguments = copies(given)
    answer(*arguments)
    for (name, before), after in zip(given.items(), arguments, strict=True):
        if isinstance(before, Tensor) and not same(before, after):
            return f"your function changes {name} in place. Work on {name}.clone()."
    return ""


def gradient_fault(answer: Callable[..., Any], given: Case) -> str:
    first, *rest = copies(given)
    try:
        with torch.enable_grad():
            (gradient,) = torch.autograd.grad(answer(first.requires_grad_(), *rest).sum(), first)
    except (RuntimeError, AttributeError):
        return "no gradient gets through. Avoid .item(), .detach(), NumPy and in-place changes."
    if not finite(gradient):
        return "the gradient is NaN. A square root has no slope at zero: use .norm() instead."
    return ""


def show(value: Any) -> str:
    """Write small tensors out, and give the shape of large ones."""
    if not isinstance(value, Tensor):
        return f"{value:g}"
    if value.numel() > 12:
        return f"a tensor of shape {list(value.shape)}"
    return f"[{', '.join(map(show, value))}]" if value.ndim else f"{value.item() + 0:.4g}"


def describe(given: Case) -> str:
    return "not yet. For " + ", ".join(f"{name} = {show(a)}" for name, a in given.items()) + ","
