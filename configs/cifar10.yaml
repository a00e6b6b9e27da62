# The paper's CIFAR-10 experiment: ResNet-56, 100,000 draws. It needs several GPUs.
extends: base/paper.yaml
name: cifar10
classes: [airplane, automobile, bird, cat, deer, dog, frog, horse, ship, truck]

data:
  path: ../data/cifar10   # or --set data.path=/your/cifar-10-batches-py

models:
  - {file: main.onnx, outputs: classes}
  - {file: category.onnx, outputs: [animal, vehicle]}
  - {file: place.onnx, outputs: [sky, water, land]}
  - {file: feature.onnx, outputs: [four_legs, two_legs, wheels, no_legs_or_wheels]}

knowledge: knowledge/cifar10.yaml

training: {architecture: resnet56, epochs: 90, batch_size: 256, optimizer: sgd, learning_rate: 0.1,
           weight_decay: 0.0001, shift: 4, flip: true}

sweep:
  settings:
    - {smoothing.sigma: 0.25, conformal.radii: [0.125], models_dir: ../runs/cifar10/models/sigma-0.25}
    - {smoothing.sigma: 0.5, conformal.radii: [0.25], models_dir: ../runs/cifar10/models/sigma-0.5}
    - {smoothing.sigma: 1, conformal.radii: [0.5], models_dir: ../runs/cifar10/models/sigma-1}
