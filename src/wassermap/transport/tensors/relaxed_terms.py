"""`unbalanced=` and `mass=` for tensors, and the gradients in them and in the weights."""

from typing import Any

import torch
from torch import Tensor

from wassermap.transport.gradients.relaxed_adjoints import forest_adjoint
from wassermap.transport.problem.relaxation import checked_rhos, terms_of
from wassermap.transport.tensors.tensor_inputs import Gradients, Problem, as_array
from wassermap.transport.tensors.unit_weights import shares

_STEEPEST = 20  # an empty bin's exp(-f / rho) is infinite, and the exp of this stands in


def tensor_terms(unbalanced: Any, mass: Any) -> Tensor | None:
    """As `terms_of`, and on the autograd graph of the options that are tensors."""
    if unbalanced is None and mass is None:
        return None
    parts = list(unbalanced) if isinstance(unbalanced, (tuple, list)) else [unbalanced]
    if not any(isinstance(own, Tensor) for own in (*parts, mass)):
        if mass is None:  # in a form that `torch.compile` can trace
            return torch.tensor([*checked_rhos(unbalanced), -1], dtype=torch.float64, device="cpu")
        return torch.from_numpy(terms_of(unbalanced, mass))
    *plain, plain_mass = (
        as_array(own) if isinstance(own, Tensor) else own for own in (*parts, mass)
    )
    terms = terms_of(plain[0] if len(plain) == 1 else plain, plain_mass)
    assert terms is not None
    given = [torch.as_tensor(own, dtype=torch.float64).cpu() for own in parts if mass is None]
    if mass is None:
        return torch.cat([torch.hstack(given).expand(2), given[0].new_full((1,), -1)])
    return torch.cat(
        [torch.from_numpy(terms[..., :2]), mass.to("cpu", torch.float64)[..., None]], -1
    )


def dual_value(weights: Tensor, potentials: Tensor, rho: Tensor) -> Tensor:
    """A side's part of an unbalanced problem's dual. Its gradient is the objective's."""
    rho = rho.clamp(max=1e30).to(potentials.device, potentials.dtype)[..., None]
    return (weights * -rho * _exponents(weights, potentials, rho).expm1()).sum(-1)


def _exponents(weights: Any, potentials: Tensor, rho: Tensor) -> Tensor:
    """The logs of the marginal over the weights."""
    exponents = -potentials / rho
    return torch.where(weights == 0, exponents.clamp(max=_STEEPEST), exponents.clamp(max=80))


def exact_adjoint(
    problem: Problem, state: Tensor, f: Tensor, g: Tensor, on_cost: Tensor, on_objective: Tensor
) -> tuple[Tensor, Tensor, Tensor]:
    """lam and mu of an exact unbalanced solve, and its state with gradients in place of flows."""
    assert problem.terms is not None
    sources, targets, amounts = as_array(state).swapaxes(0, 1)
    of_rows, of_columns = (as_array(own.double()).reshape(len(state), -1) for own in (f, g))
    rhos = as_array(problem.flat(problem.terms, 1))[:, :2]
    found = forest_adjoint(
        sources.astype(int), targets.astype(int), amounts, of_rows, of_columns, rhos
    )
    lam, mu, in_arcs = (torch.from_numpy(own) * on_cost.cpu()[:, None] for own in found)
    arcs = state.clone()
    arcs[:, 2] = in_arcs + state[:, 2] * on_objective.cpu()[:, None]
    return lam.to(f), mu.to(g), arcs


def in_weights_and_terms(
    problem: Problem, found: Gradients, f: Tensor, g: Tensor, on_objective: Tensor
) -> list[Tensor]:
    """Each item's gradients in a, b and the terms."""
    assert problem.terms is not None
    terms = problem.flat(problem.terms, 1)
    in_terms = torch.zeros_like(terms)
    factor = on_objective.to(terms)[:, None]
    is_partial = bool(terms[0, 2] >= 0)
    in_terms[:, 2:] = factor * problem.reg * is_partial
    in_terms[:, 2] += torch.as_tensor(found.in_mass).to(terms)
    in_sides = []
    for side, (given, own) in enumerate(((problem.a, f), (problem.b, g))):
        potentials = own.reshape(len(terms), -1).to(terms)
        adjoint = torch.as_tensor(found[side]).to(terms)
        if is_partial:
            top = potentials.amax(1, keepdim=True)
            in_terms[:, 2:] += factor * top
            in_sides.append(factor * (potentials - top) + adjoint)
            continue
        rho = terms[:, side, None].clamp(max=1e300)
        weights = (
            shares(None, own.shape[-1], terms)
            if given is None
            else problem.flat(given, 1).to(terms)
        )
        exponents = _exponents(weights, potentials, rho)
        ratios = exponents.exp()
        in_sides.append(adjoint * ratios - factor * rho * exponents.expm1())
        divergences = exponents * ratios - exponents.expm1()
        in_rho = weights * (factor * divergences - adjoint * ratios * exponents / rho)
        in_terms[:, side] = in_rho.sum(1)
    return [*in_sides, in_terms]
