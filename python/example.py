"""Certified sets for a small PyTorch model that tells three waveforms apart.

It trains the model, adapts it to noise, calibrates it, and plots set size against radius into
set-size.png.
Needs PyTorch and matplotlib.
"""

import matplotlib.pyplot as plt
import torch

import colep

CLASSES = ["sine", "square", "sawtooth"]
RADII = [0, 0.25, 0.5, 0.75, 1]


def waves(count: int) -> tuple[torch.Tensor, torch.Tensor]:
    labels = torch.randint(len(CLASSES), (count,))
    phase = (torch.linspace(0, 2, 64) + torch.rand(count, 1)) % 1
    sine = torch.sin(2 * torch.pi * phase)
    shapes = torch.stack([sine, sine.sign(), 2 * phase - 1], dim=1)
    return (0.5 + torch.rand(count, 1)) * shapes[torch.arange(count), labels], labels


torch.manual_seed(0)
model = torch.nn.Sequential(torch.nn.Linear(64, 128), torch.nn.ReLU(), torch.nn.Linear(128, 3))
optimizer = torch.optim.Adam(model.parameters(), lr=0.003)
for _ in range(300):
    x, y = waves(128)
    optimizer.zero_grad()
    torch.nn.functional.cross_entropy(model(x), y).backward()
    optimizer.step()

# Sets are small only for a model that has met the noise. The copy remembers its σ.
model = colep.adapt(model, *waves(4000), radius=RADII)

x, y = waves(500)
x_new, y_new = waves(1000)
predictor = colep.calibrate(model, x, y, radius=RADII, alpha=0.1, classes=CLASSES, out="runs/waves")
print(predictor)
for kept, label in zip(predictor.predict(x_new[:5]), y_new, strict=False):
    print(f"a {CLASSES[label]} gets", [name for name, k in zip(CLASSES, kept, strict=True) if k])

sizes = []
for radius in RADII:
    sets = colep.load("runs/waves", model=model, radius=radius).predict(x_new)
    sizes.append(sets.sum(axis=1).mean())
    coverage = sets[range(len(sets)), y_new.numpy()].mean()
    print(f"radius {radius:.2f}: coverage {coverage:.3f}, set size {sizes[-1]:.2f}")

plt.plot(RADII, sizes, marker="o")
plt.xlabel("certified ℓ2 radius")
plt.ylabel("mean set size")
plt.savefig("set-size.png")
