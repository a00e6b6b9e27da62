# gtsrb.yaml over three seeds, and over the noise that the network was trained with.
name: gtsrb
classes: [stop, priority_road, yield, road_work, keep_right, turn_left, no_entry, no_vehicles,
          speed_50, end_of_limits, speed_20, speed_120]

data:
  path: ../../data/gtsrb   # or --set data.path=/your/GTSRB
  keep: [14, 12, 13, 25, 38, 34, 17, 15, 2, 32, 0, 8]   # the classes above, in GTSRB's numbers
  size: 32

split: {calibration: 973, repeats: 20}

models:
  - file: gtsrb/sigma-0.25/main.onnx
    heads:
      - {columns: 0-11, outputs: classes}
      - columns: 12-24
        outputs:
          [octagon, diamond, triangle, circle, red, blue, black, blank, digits_50, digits_20,
           digits_120, arrow_right, arrow_left]

knowledge: ../knowledge/gtsrb.yaml

training:
  architecture: coarse32
  epochs: 20
  batch_size: 128
  optimizer: muon
  learning_rate: 0.01
  weight_decay: 0.1
  shift: 2

smoothing: {sigma: 0.25, draws: 64}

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
      models_dir: gtsrb/sigma-0.5
      training.epochs: 12
    - name: no-noise   # the talk's Standard CP
      smoothing.draws: 1
      conformal.radii: [0.125, 0.25, 0.5]
      conformal.methods: [cp]
      models_dir: gtsrb/no-noise
      training.sigma: 0
      training.epochs: 3
