"""Train a classifier to make cheap mistakes: reading a 3 as a 4 costs 1, and as a 9 costs 36.

The images are scikit-learn's 8 x 8 digits under simulated noise, so that there are mistakes to
compare. Each run starts with cross-entropy: from a random start, the Wasserstein loss alone would
settle on the middle digits, which are never far wrong. Both losses then go on from the same
network, on the same batches.
"""

import argparse

import torch
from sklearn.datasets import load_digits

from wassermap.nn import WassersteinLoss

COST = (torch.arange(10.0)[:, None] - torch.arange(10.0)).square()
CROSS_ENTROPY = torch.nn.CrossEntropyLoss()


def noisy(images, noise):
    return images + noise * torch.randn_like(images)


def mistakes(loss, images, labels, noise, seed, steps):
    """On held-out images: the share of mistakes, their mean cost, and the mean cost per image."""
    torch.manual_seed(seed)
    train, test = torch.randperm(len(images)).split(1200)
    network = torch.nn.Sequential(torch.nn.Linear(64, 64), torch.nn.ReLU(), torch.nn.Linear(64, 10))
    optimiser = torch.optim.Adam(network.parameters(), 0.005)
    for step in range(2 * steps):
        batch = train[torch.randint(len(train), (128,))]
        optimiser.zero_grad()
        criterion = CROSS_ENTROPY if step < steps else loss
        criterion(network(noisy(images[batch], noise)), labels[batch]).backward()
        optimiser.step()
    test = test.repeat(10)
    with torch.no_grad():
        paid = COST[network(noisy(images[test], noise)).argmax(1), labels[test]]
    return torch.stack([(paid > 0).float().mean(), paid[paid > 0].mean(), paid.mean()])


parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--seeds", type=int, default=5)
parser.add_argument("--steps", type=int, default=1000)
parser.add_argument("--noise", type=float, default=0.6)
options = parser.parse_args()

images, labels = map(torch.tensor, load_digits(return_X_y=True))
images = images.float() / 16
losses = {"cross-entropy": CROSS_ENTROPY, "Wasserstein": WassersteinLoss(COST, logits=True)}
print(f"{'loss':14} mistakes  cost per mistake  cost per image")
for name, loss in losses.items():
    runs = [
        mistakes(loss, images, labels, options.noise, seed, options.steps)
        for seed in range(options.seeds)
    ]
    share, per_mistake, per_image = torch.stack(runs).mean(0)
    print(f"{name:14} {share:8.1%} {per_mistake:17.2f} {per_image:15.2f}")
