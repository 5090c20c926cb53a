import copy
import pickle
import runpy
from pathlib import Path

import numpy as np
import pytest
import torch
from torch.autograd import gradcheck

import wassermap as wm
from wassermap.nn import SinkhornDivergence, WassersteinLoss

COST = np.abs(np.arange(4)[:, None] - np.arange(5.0))


def random(*shape, seed=0, dtype=torch.float64):
    return torch.rand(shape, generator=torch.Generator().manual_seed(seed), dtype=dtype) + 0.1


@pytest.mark.parametrize("reg", [0.0, 0.3])
def test_the_loss_is_the_cost_between_unit_histograms(reg):
    prediction, counts = random(2, 3, 4), (10 * random(2, 3, 5, seed=1)).long()
    a, b = ((own / own.sum(-1, keepdim=True)).numpy() for own in (prediction, counts.double()))
    expected = wm.solve(COST, a, b, reg=reg).cost
    for reduction, reduce in ("none", np.array), ("mean", np.mean), ("sum", np.sum):
        loss = WassersteinLoss(COST, reg=reg, reduction=reduction)
        np.testing.assert_allclose(loss(prediction, counts), reduce(expected), rtol=1e-5)


def test_class_numbers_are_one_hot_histograms():
    loss, classes = WassersteinLoss(COST, logits=True, reduction="none"), torch.tensor([4, 0, 2])
    logits = random(3, 4).requires_grad_()
    values = [loss(logits, own) for own in (classes, torch.eye(5)[classes])]
    torch.testing.assert_close(*values)
    torch.testing.assert_close(*(torch.autograd.grad(own.sum(), logits)[0] for own in values))


def test_ignored_samples_do_not_count():
    loss, prediction = WassersteinLoss(COST), random(3, 4)
    with_ignored = loss(prediction, torch.tensor([1, -100, 3]))
    torch.testing.assert_close(with_ignored, loss(prediction[::2], torch.tensor([1, 3])))


def test_gradcheck_with_a_learnt_cost():
    loss = WassersteinLoss(torch.nn.Parameter(random(4, 5)), logits=True, reg=0.1)
    inputs = [random(2, 4).requires_grad_(), random(2, 5, seed=1).requires_grad_(), loss.cost]
    assert list(loss.parameters()) == [loss.cost]
    assert gradcheck(lambda logits, target, _: loss(logits, target), inputs)


def test_the_default_reg_follows_the_unit_of_the_cost():
    inputs = random(3, 4), random(3, 5, seed=1)
    large, small = WassersteinLoss(1024 * COST), WassersteinLoss(COST)
    torch.testing.assert_close(large(*inputs), 1024 * small(*inputs))


def test_the_cost_is_a_buffer():
    loss = WassersteinLoss(COST).to(torch.float64)
    assert loss.state_dict()["cost"].dtype == torch.float64
    inputs = random(3, 4), random(3, 5)
    for twin in copy.deepcopy(loss), pickle.loads(pickle.dumps(loss)):
        assert twin(*inputs) == loss(*inputs)


@pytest.mark.parametrize(
    ("prediction", "target", "message"),
    [
        (-random(3, 4), torch.tensor([0, 1, 2]), "pass logits=True"),
        (random(3, 4), torch.zeros(3, 5), r"target\[0\] sums to 0"),
        (random(3, 4) * torch.nan, random(3, 5), r"prediction\[0, 0\] is nan"),
        (random(3, 4), torch.tensor([0, 5, 2]), "class 5"),
        (random(3, 4), torch.tensor([0, -1, 2]), "class -1"),
        (random(5, 4), random(5), "integer class numbers"),
        (random(3, 5), random(3, 5), "end in 4 classes"),
    ],
)
def test_bad_histograms_are_named(prediction, target, message):
    with pytest.raises(wm.InputError, match=message):
        WassersteinLoss(COST)(prediction, target)


@pytest.mark.parametrize(
    "make",
    [
        lambda: WassersteinLoss([1, 2]),
        lambda: WassersteinLoss([[0, np.inf]]),
        lambda: WassersteinLoss(COST, reduction="average"),
        lambda: SinkhornDivergence(reg=-1),
        lambda: SinkhornDivergence(metric="l2"),
    ],
)
def test_bad_options_are_refused_at_once(make):
    with pytest.raises(wm.InputError):
        make()


@pytest.mark.parametrize("weighted", ["", "a", "b", "ab"])
def test_the_divergence_is_its_definition(weighted):
    x, y, a, b = random(2, 6, 3), random(8, 3, seed=1), random(6), random(8)
    a, b = (3 * own / own.sum() if name in weighted else None for name, own in (("a", a), ("b", b)))
    found = SinkhornDivergence(reg=0.1, reduction="none")(x, y, a, b)
    mass = 3 if weighted else 1
    a, b = (np.full(n, mass / n) if own is None else own.numpy() for own, n in ((a, 6), (b, 8)))

    def objective(*problem):
        return wm.solve_sample(*map(np.asarray, problem), reg=0.1, tol=1e-12).objective

    expected = objective(x, y, a, b) - (objective(x, x, a, a) + objective(y, y, b, b)) / 2
    np.testing.assert_allclose(found, expected, rtol=1e-9)


@pytest.mark.parametrize("metric", ["sqeuclidean", "euclidean", "cityblock", "cosine"])
@pytest.mark.parametrize("reg", [None, 0.0, 0.1])
def test_gradcheck_of_the_divergence(fast_tensor, metric, reg):
    loss = SinkhornDivergence(reg=reg, metric=metric)
    shapes = (2, 3, 2), (4, 2), (3,)
    inputs = [
        fast_tensor(random(*shape, seed=seed), grad=True) for seed, shape in enumerate(shapes)
    ]
    assert gradcheck(loss, inputs, fast_mode=True, nondet_tol=1e-10)


def test_a_shift_costs_its_square_in_any_unit():
    x = random(50, 3, dtype=torch.float32)
    for unit in 1e-6, 1, 1e6:
        assert SinkhornDivergence()(unit * x, unit * x) == 0
        shifted = SinkhornDivergence()(unit * x, unit * (x + 0.1))
        assert shifted.item() == pytest.approx(0.03 * unit**2, rel=1e-3)


def test_descent_on_the_divergence_keeps_the_targets_spread():
    x, y = (0.1 * random(40, 2)).requires_grad_(), random(40, 2, seed=1)
    optimiser = torch.optim.SGD([x], lr=10)
    for _ in range(40):
        optimiser.zero_grad()
        SinkhornDivergence(reg=0.1)(x, y).backward()
        optimiser.step()
    torch.testing.assert_close(x.std(0), y.std(0), rtol=0.03, atol=0)


class Model(torch.nn.Module):
    def __init__(self):
        super().__init__()
        torch.manual_seed(0)
        self.layer = torch.nn.Linear(3, 4)
        self.histograms, self.clouds = WassersteinLoss(COST, logits=True), SinkhornDivergence()

    def forward(self, features, histograms, classes):
        out = self.layer(features)
        to_targets = self.histograms(out, histograms) + self.histograms(out, classes)
        return to_targets + self.clouds(out, histograms[:, :4])


def loss_and_gradient(tensor, model, count=6):
    features, histograms = (tensor(random(count, size), torch.float32) for size in (3, 5))
    loss = model(features, histograms, tensor(np.arange(count) % 5, torch.int64))
    return loss, torch.autograd.grad(loss, next(model.parameters()))[0]


def test_in_a_compiled_model(fast_tensor):
    torch.compiler.reset()
    model = Model().to(fast_tensor.device)
    compiled = torch.compile(model, fullgraph=True, backend="aot_eager")
    for count in 6, 9:  # the second size makes the shapes dynamic
        found, expected = (loss_and_gradient(fast_tensor, own, count) for own in (compiled, model))
        torch.testing.assert_close(found, expected, atol=1e-5, rtol=1e-4)


def test_under_autocast_the_loss_is_float32(fast_tensor):
    model = Model().to(fast_tensor.device)
    with torch.autocast(fast_tensor.device, torch.bfloat16):
        found = loss_and_gradient(fast_tensor, model)
    torch.testing.assert_close(found, loss_and_gradient(fast_tensor, model), atol=0.02, rtol=0.02)


@pytest.mark.parametrize("reg", [0.0, 0.1])
def test_the_operator_keeps_torchs_rules(fast_tensor, reg):
    from wassermap.transport.tensors.operators import solve

    x, y = (fast_tensor(random(*shape), grad=True) for shape in ((2, 3, 2), (4, 2)))
    checks = "test_schema", "test_autograd_registration", "test_faketensor"
    arguments = x, y, None, None, "sqeuclidean", reg, 1e-6, 1000, None, None, None
    assert set(torch.library.opcheck(solve, arguments, test_utils=checks).values()) == {"SUCCESS"}


def test_the_classifiers_mistakes_are_cheaper(monkeypatch, capsys):
    monkeypatch.setattr("sys.argv", ["digit_classifier.py", "--seeds", "1", "--steps", "400"])
    runpy.run_path(str(Path(__file__).parents[3] / "examples" / "digit_classifier.py"))
    plain, ours = (
        np.float64(line.split()[-2:]) for line in capsys.readouterr().out.splitlines()[1:]
    )
    assert (ours < 0.95 * plain).all()
