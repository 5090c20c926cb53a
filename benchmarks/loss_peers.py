"""The peers of our PyTorch losses. Each returns its loss, and a function that finds its error."""

import geomloss.ot
import ot
import torch


def plan_error(plan, a, b):
    plan = plan.detach()
    sums = (plan.sum(axis, dtype=torch.float64) - own for axis, own in ((-1, a), (-2, b)))
    return sum(own.abs().sum(-1) for own in sums).max().item()


def cloud_error(x, y, f, g, a, b, reg):
    """Of the plan a_i b_j exp((f_i + g_j - |x_i - y_j|^2) / reg), in float64, by blocks."""
    x, y, f, g = (own.detach().double() for own in (x, y, f.flatten(), g.flatten()))
    error, received = 0, 0
    for part in torch.arange(len(x)).split(1000):
        costs = torch.cdist(x[part], y).square()
        plan = ((f[part, None] + g - costs) / reg).exp() * a[part, None] * b
        error, received = error + (plan.sum(1) - a[part]).abs().sum(), received + plan.sum(0)
    return (error + (received - b).abs().sum()).item()


def pot(method):
    def solve(M, a, b, reg, steps):
        M = M.expand(len(a), -1, -1)
        result = ot.solve_batch(M, reg, a, b, max_iter=steps, tol=0, method=method)
        # It gives no gradient in the weights, so its potentials stand in.
        in_a = reg * (result.potentials[0].detach() * a).sum() if a.requires_grad else 0
        return result.value.sum() + in_a, lambda: plan_error(result.plan, a, b)

    return solve


def geomloss_batch(M, a, b, reg, steps):
    result = geomloss.ot.solve_batch(M.expand(len(a), -1, -1), reg=reg, a=a, b=b, max_iter=steps)
    return result.value.sum(), lambda: plan_error(result.plan, a, b)


def by_products(M, a, b, reg, steps):
    """Sinkhorn's loop as one would write it for a shared cost. It fails at a small reg."""
    with torch.no_grad():
        kernel, v = (-M / reg).exp(), torch.ones_like(b)
        for _ in range(steps):
            u = a / (v @ kernel.T)
            v = b / (u @ kernel)
        error = (u * (v @ kernel.T) - a).abs().sum(-1).max().item
    return reg * ((u.log() * a).sum() + (v.log() * b).sum()), error


def on_distances(solver):
    def solve(x, y, a, b, reg, steps):
        if x.ndim == 3:
            return solver(ot.dist_batch(x, y), a, b, reg, steps)
        return solver(ot.dist(x, y)[None], a[None], b[None], reg, steps)

    return solve


def geomloss_clouds(x, y, a, b, reg, steps):
    result = geomloss.ot.solve_sample(x, y, a, b, reg=reg, max_iter=steps)
    return result.value, lambda: cloud_error(
        x, y, result.potential_a, result.potential_b, a, b, reg
    )


def flash(backend, allow_tf32):
    def solve(x, y, a, b, reg, steps):
        from flash_sinkhorn import SamplesLoss

        options = {"eps": reg, "n_iters": steps, "use_epsilon_scaling": False}
        options |= {"backend": backend, "allow_tf32": allow_tf32}

        def error():
            potentials = SamplesLoss(potentials=True, **options)
            items = zip(a, x, b, y, strict=True) if x.ndim == 3 else [(a, x, b, y)]
            return max(
                cloud_error(p, q, *potentials(v, p, w, q), v, w, reg) for v, p, w, q in items
            )

        return SamplesLoss(**options)(a, x, b, y).sum(), error

    return solve


MATRIX_PEERS = {
    "POT sinkhorn": pot("sinkhorn"),
    "POT log_sinkhorn": pot("log_sinkhorn"),
    "GeomLoss": geomloss_batch,
}
FLASH = {
    f"flash-sinkhorn {backend}{', TF32' * tf32}": flash(backend, tf32)
    for backend in ("alternating", "symmetric")
    for tf32 in (True, False)
}


CLOUD_PEERS = {"POT sinkhorn": on_distances(pot("sinkhorn")), "GeomLoss": geomloss_clouds}
