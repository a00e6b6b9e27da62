# Deterministic certificates, with no noise: networks trained for CROWN-IBP on Fashion-MNIST.
name: fashion-mnist-crown
classes: [t_shirt, trouser, pullover, dress, coat, sandal, shirt, sneaker, bag, ankle_boot]

data:
  path: /usr/share/datasets/fashion-mnist   # Debian's dataset-fashion-mnist, or any folder of its IDX files

split: {calibration: 1000, repeats: 20}

models:
  - file: ../runs/fashion-mnist-crown/models/main.onnx
    outputs: classes
  - file: ../runs/fashion-mnist-crown/models/concepts.onnx
    outputs: [top, footwear, covers_legs, long_sleeves, bare_arms,
              front_opening, closed_toe, straps, high_cut]

knowledge: knowledge/fashion-mnist.yaml

training: {architecture: mlp, bound_radius: 0.25, epochs: 6, batch_size: 256, learning_rate: 0.002}

smoothing: {sigma: 0.25, draws: 32}   # for the last two methods, which these networks were not trained for

conformal:
  alpha: 0.1
  radii: [0.125, 0.25]
  methods:
    - cp
    - {name: crown, reasoning: none, certificate: crown-ibp}
    - colep-crown
    - quorum
    - colep-quorum

seed: 1
