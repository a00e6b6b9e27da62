# cifar10.yaml for a laptop: two small networks, fewer images, 256 draws and one seed.
name: cifar10-small
classes: [airplane, automobile, bird, cat, deer, dog, frog, horse, ship, truck]

data:
  path: ../data/cifar10   # or --set data.path=/your/cifar-10-batches-py
  limit: 2000

split: {calibration: 1000, repeats: 20}

models:
  - {file: main.onnx, outputs: classes}
  - file: concepts.onnx
    outputs: [animal, vehicle, sky, water, land, four_legs, two_legs, wheels, no_legs_or_wheels]

knowledge: knowledge/cifar10.yaml

training:
  data: {limit: 15000}
  architecture: small-cnn
  epochs: 10
  batch_size: 128
  learning_rate: 0.005
  weight_decay: 0.05
  shift: 2
  flip: true

smoothing: {draws: 256}

conformal:
  alpha: [0.05, 0.1, 0.15]
  methods: [quorum, colep-quorum, cp, smoothed-cp, rscp, rscp+, bincp, colep, colep-paper,
            colep-joint]

attack: {steps: 20, draws: 8, limit: 200}

seed: 1

# The noise is twice the radius, and each noise level has its own models.
sweep:
  settings:
    - name: sigma-0.25
      smoothing.sigma: 0.25
      conformal.radii: [0.125]
      models_dir: ../runs/cifar10-small/models/sigma-0.25
    - name: sigma-0.5
      smoothing.sigma: 0.5
      conformal.radii: [0.25]
      models_dir: ../runs/cifar10-small/models/sigma-0.5
    - name: sigma-1
      smoothing.sigma: 1
      conformal.radii: [0.5]
      models_dir: ../runs/cifar10-small/models/sigma-1
