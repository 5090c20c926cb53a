"""Time transport as a PyTorch loss, forward and backward, beside the fastest peer.

All run in float32 to an L1 error of 1e-4 in the marginals of every item. Each peer gets the fewest
steps that reach it, found beforehand, so it spends nothing on tests. The peers return the gradient
of the objective. That is compared with ours, and with our `cost`, whose gradient needs a linear
solve as well. The parts that start with `gpu` need CUDA.
"""

import time
import warnings
from functools import partial

import geomloss.ot
import ot
import torch
from harness import header, main, row
from transport_problems import batch

import wassermap as wm

TOL = 1e-4
PATIENCE = 100  # a peer is dropped once it takes this many times our time


def seconds(call, device, most=15):
    """The best of some calls."""
    times = []
    while len(times) < most and sum(times) < 2:
        start = time.perf_counter()
        call()
        if device == "cuda":
            torch.cuda.synchronize()
        times.append(time.perf_counter() - start)
    return min(times)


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


def race(solve, inputs, reg, limit):
    """A peer's time at the fewest steps that reach the error; None if that would pass `limit`."""
    wanted, device = [own for own in inputs if own.requires_grad], inputs[0].device.type

    def reaches(steps):
        return solve(*inputs, reg, steps)[1]() <= TOL

    def took(steps):
        return seconds(lambda: torch.autograd.grad(solve(*inputs, reg, steps)[0], wanted), device)

    low, high = 2, 4
    reaches(high)  # compiles
    while True:
        # Twice, as fresh memory can make one call ten times slower.
        if all(
            seconds(partial(solve, *inputs, reg, high), device, 1) > 2 * limit for _ in range(2)
        ):
            return None
        if (error := solve(*inputs, reg, high)[1]()) <= TOL:
            break
        if error != error:
            return None
        low, high = high, 2 * high
    while high - low > max(high // 8, 1):
        middle = (low + high) // 2
        low, high = (low, middle) if reaches(middle) else (middle, high)
    return took(high)


def compare(name, solve, inputs, reg, peers):
    """`peers` maps a name to a solver, and to its inputs where those are not ours."""
    wanted, device = [own for own in inputs if own.requires_grad], inputs[0].device.type
    assert solve(*inputs, reg=reg).error.max() <= TOL

    def run(output):
        torch.autograd.grad(getattr(solve(*inputs, reg=reg), output).sum(), wanted)

    run("cost"), run("objective")  # compiles
    ours = [seconds(partial(run, output), device) for output in ("objective", "cost")]
    best, best_name = PATIENCE * ours[0], "none within the limit"
    others = ""
    for peer_name, peer in peers.items():
        peer, own = peer if isinstance(peer, tuple) else (peer, inputs)
        is_default = peer_name == "POT log_sinkhorn"
        try:
            took = race(peer, own, reg, PATIENCE * ours[0] / 2 if is_default else best)
        except (ImportError, torch.OutOfMemoryError) as error:
            print(f"{peer_name} did not run: {type(error).__name__}")
            continue
        if is_default:
            others = f"{took / ours[0]:.0f}x" if took else f"> {PATIENCE // 2}x"
        if took is not None and took < best:
            best, best_name = took, peer_name
    times = (1e3 * own for own in (*ours, best))
    row(name, reg, *times, best_name, *(f"{best / own:.1f}x" for own in ours), others)


def table():
    warnings.simplefilter("ignore")
    names = "objective, ms", "cost, ms", "peer, ms", "peer", "objective's gain", "cost's gain"
    header("case", "reg", *names, "objective's gain on POT's default")


def tensors(device, *arrays):
    return [torch.as_tensor(own, dtype=torch.float32, device=device) for own in arrays]


def _batches(device, regs):
    table()
    for reg in regs:
        for count, n in (1024, 32), (256, 100):
            generator = torch.Generator().manual_seed(0)
            x, y = tensors(device, *torch.rand(2, count, n, 2, generator=generator) / 2**0.5)
            a, b = tensors(device, *batch(count, n)[1:])
            M = torch.cdist(x, y, compute_mode="donot_use_mm_for_euclid_dist").square()
            clouds = x.requires_grad_(), y, a, b
            peers = MATRIX_PEERS | {k: (v, clouds) for k, v in FLASH.items() if device == "cuda"}
            compare(f"{count} x ({n} x {n})", wm.solve, [M.requires_grad_(), a, b], reg, peers)
        M, a, b = tensors(device, *batch(4096, 100, shared=True))
        compare("4096 histograms", wm.solve, [M, a.requires_grad_(), b], reg, MATRIX_PEERS)


def _shared(device):
    table()
    for count, n in (4096, 100), (64, 900):
        M, a, b = tensors(device, *batch(count, n, shared=True))
        for reg in 0.05, 0.01, 0.002:
            inputs, peers = [M, a.requires_grad_(), b], {"matrix products": by_products}
            compare(f"{count} histograms of {n}", wm.solve, inputs, reg, peers)


def _clouds(device, n, dims, reg, peers):
    generator = torch.Generator().manual_seed(0)
    x, y = (draw(n, dims, generator=generator) for draw in (torch.randn, torch.rand))
    scale = torch.cdist(x[:2000], y[:2000]).max()
    a, b = (own / own.sum() for own in torch.rand(2, n, generator=generator) + 0.1)
    x, y, a, b = tensors(device, x / scale, y / scale, a, b)
    compare(f"{n} x {dims}", wm.solve_sample, [x.requires_grad_(), y, a, b], reg, peers)


CLOUD_PEERS = {"POT sinkhorn": on_distances(pot("sinkhorn")), "GeomLoss": geomloss_clouds}


def batches(data):
    """Batches of small problems, with costs of at most one."""
    _batches("cpu", [0.05, 0.01])


def clouds(data):
    """A normal cloud against a uniform one, with squared distances of about one at most."""
    table()
    for dims in 3, 64:
        _clouds("cpu", 5000, dims, 0.01, CLOUD_PEERS)


def shared(data):
    """Histograms under one cost, beside ten lines of matrix products."""
    _shared("cpu")


def gpu_batches(data):
    """The same batches."""
    if torch.cuda.is_available():
        print(torch.cuda.get_device_name(), end="\n\n")
        _batches("cuda", [0.05, 0.01])
        _shared("cuda")


def gpu_clouds(data):
    """Two clouds of 50,000 x 64, in float32 and with TF32 allowed."""
    for precision in ("ieee", "tf32") if torch.cuda.is_available() else ():
        torch.backends.cuda.matmul.fp32_precision = precision
        print(f"\n{torch.cuda.get_device_name()}, {precision}\n")
        table()
        for reg in 0.01, 0.002:
            _clouds("cuda", 50_000, 64, reg, FLASH)


if __name__ == "__main__":
    main(__doc__, [batches, shared, clouds, gpu_batches, gpu_clouds], ["torch", "POT", "geomloss"])
