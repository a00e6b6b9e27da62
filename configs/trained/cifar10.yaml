# All of CIFAR-10's test images, with a trained network. README.md says how it was made.
name: cifar10
classes: [airplane, automobile, bird, cat, deer, dog, frog, horse, ship, truck]

data:
  path: ../../data/cifar10   # or --set data.path=/your/cifar-10-batches-py

split: {calibration: 1000, repeats: 20}

models:
  - file: cifar10/sigma-0.25/main.onnx
    heads:
      - {columns: 0-9, outputs: classes}
      - columns: 10-18
        outputs:
          [animal, vehicle, sky, water, land, four_legs, two_legs, wheels, no_legs_or_wheels]

knowledge: ../knowledge/cifar10.yaml

training:
  architecture: coarse64
  epochs: 22
  batch_size: 256
  optimizer: muon
  learning_rate: 0.006
  weight_decay: 0.1
  shift: 2
  flip: true

smoothing: {sigma: 0.25, draws: 32}

conformal:
  alpha: 0.1
  radii: [0.125, 0.25]
  methods: [quorum, colep-quorum, smoothed-cp, bincp, rcp1]

attack: {steps: 10, draws: 4, limit: 200}

seed: 1
