"""Time transport as a PyTorch loss, forward and backward, beside the fastest peer.

All run in float32 to an L1 error of 1e-4 in the marginals of every item. Each peer gets the fewest
steps that reach it, found beforehand, so it spends nothing on tests. The peers return the gradient
of the objective. That is compared with ours, and with our `cost`, whose gradient needs a linear
solve as well.
"""

import math
import time
import warnings
from functools import partial

import torch
from geomloss import SamplesLoss
from harness import header, main, row
from loss_peers import CLOUD_PEERS, MATRIX_PEERS, by_products
from transport_problems import batch

import wassermap as wm
from wassermap.nn import SinkhornDivergence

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


def race(solve, inputs, reg, tol, limit):
    """A peer's time at the fewest steps that reach the error; None if that would pass `limit`."""
    wanted, device = [own for own in inputs if own.requires_grad], inputs[0].device.type

    def reaches(steps):
        return solve(*inputs, reg, steps)[1]() <= tol

    def took(steps):
        return seconds(lambda: torch.autograd.grad(solve(*inputs, reg, steps)[0], wanted), device)

    low, high = 2, 4
    before = math.inf
    reaches(high)  # compiles
    while True:
        # Twice, as fresh memory can make one call ten times slower.
        if all(
            seconds(partial(solve, *inputs, reg, high), device, 1) > 2 * limit for _ in range(2)
        ):
            return None
        if (error := solve(*inputs, reg, high)[1]()) <= tol:
            break
        is_at_its_rounding = high >= 64 and 0.99 * before < error < 0.1
        if error != error or is_at_its_rounding:
            return None
        before = error
        low, high = high, 2 * high
    while high - low > max(high // 8, 1):
        middle = (low + high) // 2
        low, high = (low, middle) if reaches(middle) else (middle, high)
    return took(high)


def compare(name, solve, inputs, reg, peers, tol=TOL):
    wanted, device = [own for own in inputs if own.requires_grad], inputs[0].device.type
    solve = partial(solve, tol=tol)
    assert solve(*inputs, reg=reg).error.max() <= tol

    def run(output):
        torch.autograd.grad(getattr(solve(*inputs, reg=reg), output).sum(), wanted)

    run("cost"), run("objective")  # compiles
    ours = [seconds(partial(run, output), device) for output in ("objective", "cost")]
    best, best_name = PATIENCE * ours[0], "none within the limit"
    others = ""
    for peer_name, peer in peers.items():
        is_default = peer_name == "POT log_sinkhorn"
        try:
            took = race(peer, inputs, reg, tol, PATIENCE * ours[0] / 2 if is_default else best)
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


def time_batches(device, regs):
    table()
    for reg in regs:
        for count, n in (1024, 32), (256, 100):
            generator = torch.Generator().manual_seed(0)
            x, y = tensors(device, *torch.rand(2, count, n, 2, generator=generator) / 2**0.5)
            a, b = tensors(device, *batch(count, n)[1:])
            M = torch.cdist(x, y, compute_mode="donot_use_mm_for_euclid_dist").square()
            inputs = [M.requires_grad_(), a, b]
            compare(f"{count} x ({n} x {n})", wm.solve, inputs, reg, MATRIX_PEERS)
        M, a, b = tensors(device, *batch(4096, 100, shared=True))
        compare("4096 histograms", wm.solve, [M, a.requires_grad_(), b], reg, MATRIX_PEERS)


def time_shared(device):
    table()
    for count, n in (4096, 100), (64, 900):
        M, a, b = tensors(device, *batch(count, n, shared=True))
        for reg in 0.05, 0.01, 0.002:
            inputs, peers = [M, a.requires_grad_(), b], {"matrix products": by_products}
            compare(f"{count} histograms of {n}", wm.solve, inputs, reg, peers)


def two_clouds(device, n, dims, *items):
    """A normal cloud and a uniform one, with uneven weights and squared distances up to one."""
    generator = torch.Generator().manual_seed(0)
    x, y = (draw(*items, n, dims, generator=generator) for draw in (torch.randn, torch.rand))
    scale = torch.cdist(x[..., :2000, :], y[..., :2000, :]).max()
    weights = torch.rand(2, *items, n, generator=generator) + 0.1
    x, y, a, b = tensors(device, x / scale, y / scale, *weights / weights.sum(-1, keepdim=True))
    return [x.requires_grad_(), y, a, b]


def batches(data):
    """Batches of small problems, with costs of at most one."""
    time_batches("cpu", [0.05, 0.01])


def clouds(data):
    """A normal cloud against a uniform one, with squared distances of about one at most."""
    table()
    for dims in 3, 64:
        compare(f"5000 x {dims}", wm.solve_sample, two_clouds("cpu", 5000, dims), 0.01, CLOUD_PEERS)


def divergence(data):
    """`SinkhornDivergence` on wide clouds, beside GeomLoss's `SamplesLoss` at its default steps."""
    header("clouds", "ours, ms", "GeomLoss, ms", "gain")
    for n, dims in (256, 3072), (1000, 512), (500, 64):
        x, y = torch.randn(2, n, dims, generator=torch.Generator().manual_seed(0))
        x.requires_grad_()
        reg = 0.05 * dims
        both = SinkhornDivergence(reg=reg), SamplesLoss(blur=(reg / 2) ** 0.5)
        times = [seconds(lambda f=f, x=x, y=y + 0.3: f(x, y).backward(), "cpu") for f in both * 2][
            2:
        ]
        row(f"{n} x {dims}", *(1e3 * own for own in times), f"{times[1] / times[0]:.1f}x")


def shared(data):
    """Histograms under one cost, beside ten lines of matrix products."""
    time_shared("cpu")


if __name__ == "__main__":
    main(__doc__, [batches, shared, clouds, divergence], ["torch", "POT", "geomloss"])
