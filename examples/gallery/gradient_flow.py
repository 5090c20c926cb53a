"""Points flow down a Sinkhorn divergence onto a spiral. Writes gradient_flow.png."""

import matplotlib.pyplot as plt
import torch

from wassermap.nn import SinkhornDivergence

torch.manual_seed(0)
turn = 10 * torch.rand(500).sqrt()
spiral = torch.stack([turn.cos(), turn.sin()], 1) * turn[:, None] / 10 + 0.02 * torch.randn(500, 2)
x = (0.5 * torch.rand(500, 2) - 1.4).requires_grad_()
colours = x.detach().sum(1)

loss = SinkhornDivergence(reg=0.01)
figure, axes = plt.subplots(1, 4, figsize=(10, 2.7), layout="constrained")
panels = dict(zip((0, 2, 6, 30), axes, strict=True))
for step in range(31):
    value = loss(x, spiral)
    if ax := panels.get(step):
        print(f"step {step}: {value.item():.3f}")
        ax.scatter(*spiral.T, s=14, color="0.85")
        ax.scatter(*x.detach().T, s=4, c=colours, cmap="plasma")
        ax.set(title=f"step {step}", xlim=(-1.5, 1), ylim=(-1.5, 1), aspect=1, xticks=[], yticks=[])
    (gradient,) = torch.autograd.grad(value, x)
    x.data -= 0.15 * len(x) * gradient  # each point holds 1 / len(x) of the mass
figure.savefig("gradient_flow.png")
