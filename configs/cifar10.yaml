# The paper's CIFAR-10 experiment: ResNet-56, 100,000 draws. It needs several GPUs.
# The paper has a network for each class and concept; here each circuit has one.
name: cifar10
classes: [airplane, automobile, bird, cat, deer, dog, frog, horse, ship, truck]

data:
  path: ../data/cifar10   # or --set data.path=/your/cifar-10-batches-py

split: {calibration: 1000, repeats: 20}

models:
  - {file: main.onnx, outputs: classes}
  - {file: category.onnx, outputs: [animal, vehicle]}
  - {file: place.onnx, outputs: [sky, water, land]}
  - {file: feature.onnx, outputs: [four_legs, two_legs, wheels, no_legs_or_wheels]}

knowledge: knowledge/cifar10.yaml

training:
  architecture: resnet56
  epochs: 90
  batch_size: 256
  optimizer: sgd
  learning_rate: 0.1
  weight_decay: 0.0001
  shift: 4
  flip: true

smoothing: {draws: 100000}

conformal:
  alpha: [0.05, 0.1, 0.15]
  methods: [quorum, colep-quorum, cp, smoothed-cp, rscp, rscp+, bincp, colep, colep-paper,
            colep-joint]

attack: {steps: 20, draws: 32}

# The noise is twice the radius, and each noise level has its own models.
sweep:
  seeds: [1, 2, 3]   # of the noise, the attack and the splits; the models are shared
  settings:
    - name: sigma-0.25
      smoothing.sigma: 0.25
      conformal.radii: [0.125]
      models_dir: ../runs/cifar10/models/sigma-0.25
    - name: sigma-0.5
      smoothing.sigma: 0.5
      conformal.radii: [0.25]
      models_dir: ../runs/cifar10/models/sigma-0.5
    - name: sigma-1
      smoothing.sigma: 1
      conformal.radii: [0.5]
      models_dir: ../runs/cifar10/models/sigma-1
