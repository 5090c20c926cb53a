"""The solvers for devices against the CPU's: on CUDA if it is there, else on CPU tensors."""

import itertools
import os
import subprocess
import sys
from pathlib import Path
from unittest.mock import Mock

import numpy as np
import pytest
import soak
import torch

import wassermap as wm

TILINGS = "wassermap.transport.tensors.device.kernels.tilings"
needs_cuda = pytest.mark.skipif(not torch.cuda.is_available(), reason="too slow to interpret")


def weights(rng, *shape):
    uneven = rng.random(shape) ** 3
    uneven[..., 0] = 0
    return uneven / uneven.sum(-1, keepdims=True)


def leave_to_a_gpu(tensor, is_slow):
    if tensor.is_interpreted and is_slow:
        pytest.skip("too slow to interpret")


def treat_as_large(tensor, monkeypatch, above=0):
    if tensor.name == "triton":
        monkeypatch.setattr(f"{TILINGS}._SMALL", above)


def assert_as_on_the_cpu(monkeypatch, tensor, solve, given, dtype, **options):
    from wassermap.transport.tensors import on_device

    def run(make, **more):
        inputs = [make(own) for own in given]
        result = solve(*inputs, **options, **more)
        slopes = torch.linspace(0, 0.1, result.plan.numel()).sin().view(result.plan.shape)
        loss = (result.cost - result.objective / 2).sum() + (result.plan.cpu() * slopes).sum()
        *in_costs, in_a, in_b = torch.autograd.grad(loss, inputs)
        # The slope in an empty bin stands for minus infinity.
        figures = (
            result.cost,
            result.objective,
            result.plan,
            *in_costs,
            in_a[..., 1:],
            in_b[..., 1:],
        )
        return result, [own.detach().cpu().double() for own in figures]

    result, found = run(lambda own: tensor(own, dtype, grad=True))
    assert result.converged.all()
    assert result.cost.dtype == result.plan.dtype == dtype
    assert result.plan.device.type == tensor.device
    a, b = map(torch.tensor, given[-2:])
    error = (found[2].sum(-1) - a).abs().sum(-1) + (found[2].sum(-2) - b).abs().sum(-1)
    tol = 1e-4 if dtype == torch.float32 else 1e-6
    assert error.max() <= tol

    monkeypatch.setattr(on_device, "serves", lambda device: False)
    _, expected = run(lambda own: torch.tensor(own, requires_grad=True), tol=1e-10)
    for own, true in zip(found, expected, strict=True):
        assert (own - true).abs().max() <= 100 * tol * true.abs().max()


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64], ids=str)
@pytest.mark.parametrize(
    ("batch", "shape", "reg"),
    [((2,), (9, 20), 0.05), ((), (20, 9), 0.002), ((), (33, 257), 0.3)],
    ids=["batch", "sharp and shared", "wide"],
)
def test_matrices(device_tensor, monkeypatch, batch, shape, reg, dtype):
    leave_to_a_gpu(device_tensor, reg < 0.01 or (dtype == torch.float64 and not batch))
    rng = np.random.default_rng(0)
    x, y = rng.random((*batch, shape[0], 1, 2)), rng.random((*batch, 1, shape[1], 2))
    given = np.square(x - y).sum(-1), weights(rng, 2, shape[0]), weights(rng, shape[1])
    assert_as_on_the_cpu(monkeypatch, device_tensor, wm.solve, given, dtype, reg=reg)


@pytest.mark.parametrize(
    ("metric", "shape", "dims", "dtype"),
    [
        ("sqeuclidean", (9, 12), 3, torch.float32),
        ("sqeuclidean", (130, 70), 70, torch.float32),
        ("cosine", (130, 70), 20, torch.float32),
        ("sqeuclidean", (70, 20), 2, torch.float64),
        ("euclidean", (130, 70), 2, torch.float32),
        ("cityblock", (130, 70), 2, torch.float32),
    ],
    ids=str,
)
def test_clouds(device_tensor, monkeypatch, metric, shape, dims, dtype):
    treat_as_large(device_tensor, monkeypatch, above=1000)
    rng = np.random.default_rng(0)
    x, y = (np.float32(rng.normal(size=(size, dims)) / dims**0.5).astype(float) for size in shape)
    given = x, y, weights(rng, shape[0]), weights(rng, shape[1])
    options = {"metric": metric, "reg": 1.0}
    assert_as_on_the_cpu(monkeypatch, device_tensor, wm.solve_sample, given, dtype, **options)


def assert_gradients_as_on_the_cpu(tensor, given, output, **options):
    """With no plan in the loss, kernels make these without it."""
    solve = wm.solve if len(given) == 3 else wm.solve_sample
    found = []
    for inputs, tol in (
        ([tensor(own, torch.float32, grad=True) for own in given], 1e-5),
        ([torch.tensor(own, requires_grad=True) for own in given], 1e-9),
    ):
        with pytest.MonkeyPatch.context() as patch:
            if tol < 1e-5:
                patch.setattr("wassermap.transport.tensors.on_device.serves", lambda device: False)
            value = getattr(solve(*inputs, tol=tol, **options), output).sum()
            *in_costs, in_a, in_b = torch.autograd.grad(value, inputs)
        found.append([value, *in_costs, in_a[..., 1:], in_b[..., 1:]])
    for own, true in zip(*found, strict=True):
        assert (own.cpu() - true).abs().max() <= 1e-3 * true.abs().max()


def two_clouds(n, m, dims, *batch):
    rng = np.random.default_rng(0)
    x, y = rng.normal(size=(*batch, n, dims)), rng.random((m, dims))
    x, y = (np.float32(side / dims**0.5).astype(float) for side in (x, y))
    return x, y, 3 * weights(rng, *batch, n), 3 * weights(rng, m)


@pytest.mark.parametrize(
    ("metric", "dims", "output"),
    [
        (None, 2, "cost"),
        ("sqeuclidean", 3, "objective"),
        ("sqeuclidean", 20, "cost"),
        ("cosine", 70, "objective"),
        ("euclidean", 2, "objective"),
        ("cityblock", 5, "objective"),
    ],
)
def test_gradients_of_a_large_item(device_tensor, monkeypatch, metric, dims, output):
    treat_as_large(device_tensor, monkeypatch)
    x, y, a, b = given = two_clouds(12, 270, dims)
    options = {"metric": metric} if metric else {}
    given = given if metric else (np.square(x[:, None] - y).sum(-1), a, b)
    assert_gradients_as_on_the_cpu(device_tensor, given, output, reg=1.0, **options)


@needs_cuda
@pytest.mark.parametrize("precision", ["ieee", "tf32"])
@pytest.mark.parametrize(
    ("sizes", "reg"),
    [
        ((3001, 2500, 3), 0.01),
        ((17_000, 1500, 64), 0.005),
        ((700, 900, 20, 3), 0.02),
        ((300, 200, 2, 70), 0.01),
    ],
    ids=str,
)
def test_real_sizes_on_a_gpu(device_tensor, monkeypatch, sizes, reg, precision):
    """TF32 in the solve or in the plan would hide a true error of 0.003."""
    monkeypatch.setattr(torch.backends.cuda.matmul, "fp32_precision", precision)
    x, y, a, b = given = two_clouds(*sizes)
    result = wm.solve_sample(*(device_tensor(own, torch.float32) for own in given), reg=reg)
    x, y, a, b, f, g = (device_tensor(own) for own in (*given, *result.potentials))
    costs = torch.cdist(x, y).square()
    for plan in result.plan.double(), ((f[..., None] + g[..., None, :] - costs) / reg).exp():
        error = (plan.sum(-1) - a).abs().sum(-1) + (plan.sum(-2) - b).abs().sum(-1)
        assert error.max() <= 3 * 1.5e-4  # the mass, and potentials that are rounded to float32
    for output in ("objective", "cost") if precision == "ieee" else ():
        assert_gradients_as_on_the_cpu(device_tensor, given, output, reg=reg)


def test_split_points_give_float32s_digits_beside_an_outlier(monkeypatch):
    pytest.importorskip("triton")
    from wassermap.transport.tensors.device.kernels import Clouds

    # The interpreter's products go by BLAS, whose order of sums depends on the tile's shape.
    matmul = np.matmul
    monkeypatch.setattr(np, "matmul", lambda p, q, dtype: matmul(p, q, dtype=float).astype(dtype))
    x, y = (torch.tensor(side[None], dtype=torch.float32) for side in two_clouds(20, 30, 40)[:2])
    x[0, 0] *= 1e12
    device = "cuda" if torch.cuda.is_available() else "cpu"
    clouds = Clouds(x.to(device), y.to(device), "sqeuclidean")
    rows = clouds.rows(slice(None))
    torch.testing.assert_close(
        rows.cpu().double(), torch.cdist(x.double(), y.double()).square(), rtol=1e-6, atol=0
    )
    assert torch.equal(rows.mT, clouds.transposed().rows(slice(None)))


@pytest.mark.parametrize("has_compiler", [False, True])
def test_plain_torch_stands_in_where_triton_cannot_build(monkeypatch, has_compiler):
    from wassermap.transport.tensors import on_device

    def without_headers(name):
        raise subprocess.CalledProcessError(1, "gcc")

    monkeypatch.setattr(torch.cuda, "get_device_capability", lambda device: (9, 0))
    monkeypatch.setattr("shutil.which", lambda name: name if has_compiler else None)
    monkeypatch.setattr(on_device, "import_module", without_headers if has_compiler else Mock())
    assert on_device.kernels_for.__wrapped__(torch.device("cuda")) is None


def test_blocks_of_rows_give_what_the_whole_matrix_does(device_tensor, monkeypatch):
    monkeypatch.setattr("wassermap.transport.tensors.device.passes._BLOCK", 100)
    rng = np.random.default_rng(0)
    given = rng.random((2, 9, 2)), rng.random((12, 2)), weights(rng, 9), weights(rng, 12)
    assert_as_on_the_cpu(monkeypatch, device_tensor, wm.solve_sample, given, torch.float64, reg=0.1)


@pytest.mark.parametrize("reg", [1e-3, 1e-5])
def test_float32_reaches_a_small_reg_on_the_device(device_tensor, reg):
    leave_to_a_gpu(device_tensor, reg == 1e-3)
    rng = np.random.default_rng(0)
    M, a, b = 1 + rng.random((6, 9)), weights(rng, 6), weights(rng, 9)
    result = wm.solve(*(device_tensor(own, torch.float32) for own in (M, a, b)), reg=reg)
    plan = result.plan.cpu().double().numpy()
    assert np.abs(plan.sum(0) - b).sum() + np.abs(plan.sum(1) - a).sum() <= 1e-4
    assert result.cost.item() == pytest.approx(wm.solve(M, a, b, reg=reg).cost, abs=2e-4)


def test_each_item_stops_by_itself(device_tensor):
    M = np.random.default_rng(0).random((8, 8)) * [[[0.01]], [[3]]]
    easy, hard = wm.solve(device_tensor(M), reg=0.05).n_iter
    assert easy < hard / 2


def test_the_host_does_not_wait_for_each_step(device_tensor, monkeypatch):
    waits = []
    for name in "__bool__", "__float__", "item", "tolist", "cpu":
        original = getattr(torch.Tensor, name)
        monkeypatch.setattr(torch.Tensor, name, lambda t, f=original: waits.append(1) or f(t))
    M = device_tensor(np.random.default_rng(0).random((12, 12)))
    n_iter = wm.solve(M, reg=0.01).n_iter
    assert len(waits) <= (1 if device_tensor.name == "triton" else n_iter / 2.5)


def test_max_iter_stops_with_a_warning(tensor):
    M = tensor(np.random.default_rng(0).random((8, 8)), grad=True)
    with pytest.warns(wm.ConvergenceWarning, match="max_iter=3"):
        result = wm.solve(M, reg=1e-3, max_iter=3)
    assert not result.converged
    assert result.n_iter <= 3
    assert result.plan.isfinite().all()


def test_a_stalled_solve_is_finished_on_the_cpu(device_tensor, monkeypatch):
    from wassermap.transport.tensors import on_device
    from wassermap.transport.tensors.device import masked_loop

    monkeypatch.undo()
    monkeypatch.setattr(on_device, "serves", lambda device: True)
    monkeypatch.setattr(on_device, "kernels_for", lambda device: None)
    monkeypatch.setattr(masked_loop, "_converge", lambda gibbs, *_: (gibbs.scaled(gibbs.log_b), 0))
    given = np.float32(np.random.default_rng(0).random((8, 11)))
    M = device_tensor(given, torch.float32, grad=True)
    result = wm.solve(M, reg=1e-6)  # float32 passes could not rebuild this plan
    result.objective.backward()
    for plan in result.plan.detach(), M.grad:
        np.testing.assert_allclose(plan.cpu(), wm.solve(given, reg=1e-6).plan, atol=1e-4)


def test_the_kernels_compile_for_gpus(tmp_path):
    """The interpreter accepts code that the compiler does not."""
    pytest.importorskip("triton")
    environment = os.environ | {"TRITON_INTERPRET": "0", "TRITON_CACHE_DIR": str(tmp_path)}
    script = Path(__file__).with_name("compile_kernels.py")
    done = subprocess.run([sys.executable, script], env=environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    names, _, _, spilled, shared, *_ = zip(*map(str.split, done.stdout.splitlines()), strict=False)
    assert {"solve_small", "half_step", "advance", "_row_means", "_gradients"} <= set(names)
    assert max(map(int, spilled)) <= 16  # bytes: a number or two, and no tile
    assert max(map(int, shared)) <= 99 * 1024  # what the smallest supported card has


@pytest.mark.parametrize(
    ("reg", "dtype", "is_peaked"),
    [(0.01, torch.float32, False), (0.01, torch.float32, True), (0.05, torch.float64, True)],
)
def test_a_large_shared_cost_goes_by_matrix_products(monkeypatch, reg, dtype, is_peaked):
    from wassermap.transport.gradients.implicit import differentiate
    from wassermap.transport.tensors.device import products

    rng = np.random.default_rng(0)
    M = 3 + np.square(rng.random((360, 1, 2)) - 1.2 * rng.random((380, 2))).sum(-1)
    given = M, 2 * weights(rng, 32, 360), 2 * weights(rng, 32, 380)

    if is_peaked:  # then some sums are too small for float32
        given[2][0] = 2 * (np.arange(380) == M.max(0).argmax())

    def only_for_entries(batch, job, gradient):
        assert gradient.arrays
        differentiate(batch, job, gradient)

    def run():
        M, a, b = (torch.tensor(own, dtype=dtype, requires_grad=True) for own in given)
        result = wm.solve(M, a, b, reg=reg)
        in_costs = torch.autograd.grad((result.cost + result.objective).sum(), M, retain_graph=True)
        in_plan = torch.autograd.grad(result.objective.sum(), M)
        in_weights = torch.autograd.grad(wm.solve(M.detach(), a, b, reg=reg).cost.sum(), [a, b])
        return [result.cost - 6, result.plan, *in_costs, *in_plan, *in_weights]

    with monkeypatch.context() as patch:
        patch.setattr("wassermap.transport.tensors.on_cpu.differentiate", only_for_entries)
        found = run()
    monkeypatch.setattr(products, "suit", lambda problem: False)
    for own, true in zip(found, run(), strict=True):
        assert (own - true).abs().max() <= (
            1e-2 if dtype == torch.float32 else 1e-4
        ) * true.abs().max()


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64], ids=str)
@pytest.mark.parametrize("reg", [1e-4, 1e-6])
def test_thin_tails_take_about_the_steps_that_they_take_on_the_cpu(
    device_tensor, monkeypatch, thin_tails, reg, dtype
):
    """The loops for devices are copies. They may not drift apart from it where it is hard."""
    leave_to_a_gpu(device_tensor, dtype == torch.float64)
    cost, a, b = thin_tails(*((1, 16) if device_tensor.is_interpreted else (12, 50)))
    if reg == 1e-4:
        treat_as_large(device_tensor, monkeypatch)
    tol = 1e-4 if dtype == torch.float32 else 1e-6
    expected = wm.solve(cost, a, b, reg=reg, tol=tol)
    found = wm.solve(*(device_tensor(own, dtype) for own in (cost, a, b)), reg=reg)
    plans = found.plan.cpu().double().numpy()
    assert (np.abs(plans.sum(1) - b).sum(1) + np.abs(plans.sum(2) - a).sum(1)).max() <= tol
    np.testing.assert_allclose(found.cost.cpu(), expected.cost, atol=tol)
    assert found.n_iter.max() <= 4 * expected.n_iter.max()


@pytest.mark.parametrize("is_large", [False, True])
def test_random_problems_prove_themselves_on_a_device(device_tensor, monkeypatch, is_large):
    if is_large:
        treat_as_large(device_tensor, monkeypatch)
    seeds = (
        seed
        for seed in range(is_large, 10**4, 2)
        if soak.draw(seed).reg and soak.draw(seed).cost.size < 400
    )
    for seed in itertools.islice(seeds, 2 if device_tensor.is_interpreted else 50):
        soak.check(seed, lambda own: torch.as_tensor(own, device=device_tensor.device))
