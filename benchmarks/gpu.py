"""The method of `losses.py` on a CUDA device, where flash-sinkhorn joins the peers.

It takes a batch's items one after another, so it is left out of those with hundreds.
"""

import torch
from harness import main
from loss_peers import CLOUD_PEERS, FLASH, cloud_error
from losses import TOL, compare, table, time_batches, time_shared, two_clouds

import wassermap as wm

SIZES = [(2000, 3), (2000, 64), (10_000, 3), (10_000, 64), (50_000, 3), (50_000, 64)]
ROUGH = 1e-2  # an error that the peers' TF32 can reach


def batches(data):
    """Batches of small problems, with costs of at most one."""
    time_batches("cuda", [0.05, 0.01])


def shared(data):
    """Histograms under one cost, beside ten lines of matrix products."""
    time_shared("cuda")


def _clouds(tol, regs):
    table()
    for n, dims in SIZES:
        for reg in regs:
            x, y, a, b = inputs = two_clouds("cuda", n, dims)
            f, g = wm.solve_sample(*inputs, reg=reg, tol=tol).potentials
            f, g = f.double() - reg * a.double().log(), g.double() - reg * b.double().log()
            assert cloud_error(x, y, f, g, a, b, reg) <= tol, "ours, by the peers' measure"
            compare(f"{n} x {dims}", wm.solve_sample, inputs, reg, FLASH | CLOUD_PEERS, tol)


def clouds(data):
    """A normal cloud against a uniform one, with squared distances of about one at most."""
    _clouds(TOL, [0.01, 0.002])


def rough_clouds(data):
    """The same, to an error of 0.01."""
    _clouds(ROUGH, [0.002])


if __name__ == "__main__":
    print(torch.cuda.get_device_name())
    packages = ["torch", "triton", "POT", "geomloss", "flash-sinkhorn"]
    main(__doc__, [batches, shared, clouds, rough_clouds], packages)
