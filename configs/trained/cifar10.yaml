# All of CIFAR-10's test images, with a trained network. README.md says how it was made.
extends: [../cifar10.yaml, ../base/trained.yaml]
training: {architecture: fine96, epochs: 36, batch_size: 256, learning_rate: 0.006, shift: 3}
smoothing: {sigma: 0.13}

models:
  - file: cifar10/sigma-0.13/main.onnx
    heads:
      - {columns: 0-9, outputs: classes}
      - columns: 10-18
        outputs: [animal, vehicle, sky, water, land, four_legs, two_legs, wheels, no_legs_or_wheels]
