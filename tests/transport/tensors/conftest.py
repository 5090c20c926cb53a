import os
from importlib import import_module

import pytest

torch = pytest.importorskip("torch")

if not torch.cuda.is_available():
    os.environ["TRITON_INTERPRET"] = "1"  # read when the kernels are defined


class Backend:
    """Makes tensors for one of the three solvers."""

    def __init__(self, name):
        self.name = name
        self.device = "cuda" if name != "cpu" and torch.cuda.is_available() else "cpu"
        self.is_interpreted = name == "triton" and self.device == "cpu"

    def __call__(self, values, dtype=torch.float64, grad=False):
        return torch.as_tensor(values, dtype=dtype, device=self.device).clone().requires_grad_(grad)


def _use(name, monkeypatch):
    from wassermap.transport.tensors import on_device

    if name != "cpu":
        kernels = None
        if name == "triton":
            pytest.importorskip("triton")
            kernels = import_module("wassermap.transport.tensors.device.kernels")
        monkeypatch.setattr(on_device, "serves", lambda device: True)
        monkeypatch.setattr(on_device, "kernels_for", lambda device: kernels)
    return Backend(name)


@pytest.fixture(params=["cpu", "plain", "triton"])
def tensor(request, monkeypatch):
    """Each solver in turn. Without CUDA, those for devices run on CPU tensors."""
    return _use(request.param, monkeypatch)


@pytest.fixture(params=["cpu", "plain"])
def fast_tensor(request, monkeypatch):
    """For tests that solve too often for Triton's interpreter."""
    return _use(request.param, monkeypatch)


@pytest.fixture(params=["plain", "triton"])
def device_tensor(request, monkeypatch):
    """The solvers for devices, which may not hand their work to the CPU."""
    from wassermap.transport.tensors import on_device

    monkeypatch.setattr(on_device, "on_cpu", None)
    return _use(request.param, monkeypatch)


def pytest_collection_modifyitems(items):
    # The interpreter computes both sides of a `where` in NumPy.
    for item in items:
        if "triton" in item.name:
            item.add_marker(pytest.mark.filterwarnings("ignore::RuntimeWarning"))
