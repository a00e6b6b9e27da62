# All of CIFAR-10's test images, with a trained network. README.md says how it was made.
extends: [../cifar10.yaml, ../base/trained.yaml]
training: {architecture: fine64, epochs: 30, batch_size: 256, learning_rate: 0.006}
smoothing: {sigma: 0.1}
conformal: {radii: [0.125]}

models:
  - file: cifar10/sigma-0.1/main.onnx
    heads:
      - {columns: 0-9, outputs: classes}
      - columns: 10-18
        outputs: [animal, vehicle, sky, water, land, four_legs, two_legs, wheels, no_legs_or_wheels]
