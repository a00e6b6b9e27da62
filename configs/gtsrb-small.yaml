# gtsrb.yaml for a laptop: two small networks, fewer images, 256 draws and one seed.
name: gtsrb-small
classes: [stop, priority_road, yield, road_work, keep_right, turn_left,
          no_entry, no_vehicles, speed_50, end_of_limits, speed_20, speed_120]

data:
  path: ../data/gtsrb   # or --set data.path=/your/GTSRB
  keep: [14, 12, 13, 25, 38, 34, 17, 15, 2, 32, 0, 8]   # the classes above, in GTSRB's numbers
  size: 32
  limit: 2000

split: {calibration: 973, repeats: 20}

models:
  - {file: main.onnx, outputs: classes}
  - file: concepts.onnx
    outputs: [octagon, diamond, triangle, circle, red, blue, black,
              blank, digits_50, digits_20, digits_120, arrow_right, arrow_left]

knowledge: knowledge/gtsrb.yaml

training: {architecture: small-cnn, epochs: 12, batch_size: 128, learning_rate: 0.005, weight_decay: 0.05, shift: 2}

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
      models_dir: ../runs/gtsrb-small/models/sigma-0.25
    - name: sigma-0.5
      smoothing.sigma: 0.5
      conformal.radii: [0.25]
      models_dir: ../runs/gtsrb-small/models/sigma-0.5
    - name: sigma-1
      smoothing.sigma: 1
      conformal.radii: [0.5]
      models_dir: ../runs/gtsrb-small/models/sigma-1
