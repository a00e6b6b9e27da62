# cifar10.yaml over three seeds, and over the noise that the network was trained with.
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

sweep:
  seeds: [1, 2, 3]   # of the noise, the attack and the splits; the networks are shared
  settings:
    - name: sigma-0.25
    - name: sigma-0.5
      smoothing.sigma: 0.5
      conformal.radii: [0.5]
      models_dir: cifar10/sigma-0.5
      training.architecture: coarse32
      training.epochs: 7
      training.learning_rate: 0.012
