# cifar10.yaml for a laptop: two small networks and fewer images.
extends: [cifar10.yaml, base/small.yaml]
name: cifar10-small
data: {sample: 2000}
training: {data: {sample: 15000}, optimizer: null, epochs: 10}

models:
  - {file: main.onnx, outputs: classes}
  - file: concepts.onnx
    outputs: [animal, vehicle, sky, water, land, four_legs, two_legs, wheels, no_legs_or_wheels]

sweep:
  settings:
    - {smoothing.sigma: 0.25, conformal.radii: [0.125], models_dir: ../runs/cifar10-small/models/sigma-0.25}
    - {smoothing.sigma: 0.5, conformal.radii: [0.25], models_dir: ../runs/cifar10-small/models/sigma-0.5}
    - {smoothing.sigma: 1, conformal.radii: [0.5], models_dir: ../runs/cifar10-small/models/sigma-1}
