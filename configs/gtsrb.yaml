# The paper's GTSRB experiment: twelve signs, GTSRB-CNN, 100,000 draws. It needs a GPU.
extends: base/paper.yaml
name: gtsrb
classes: [stop, priority_road, yield, road_work, keep_right, turn_left,
          no_entry, no_vehicles, speed_50, end_of_limits, speed_20, speed_120]

data:
  path: ../data/gtsrb   # or --set data.path=/your/GTSRB
  keep: [14, 12, 13, 25, 38, 34, 17, 15, 2, 32, 0, 8]   # the classes above, in GTSRB's numbers
  size: 32

split: {calibration: 973}

models:
  - {file: main.onnx, outputs: classes}
  - {file: shape.onnx, outputs: [octagon, diamond, triangle, circle]}
  - {file: colour.onnx, outputs: [red, blue, black]}
  - {file: content.onnx, outputs: [blank, digits_50, digits_20, digits_120, arrow_right, arrow_left]}

knowledge: knowledge/gtsrb.yaml

training: {architecture: gtsrb-cnn, epochs: 60, batch_size: 128, learning_rate: 0.0005, shift: 2}

sweep:
  settings:
    - {smoothing.sigma: 0.25, conformal.radii: [0.125], models_dir: ../runs/gtsrb/models/sigma-0.25}
    - {smoothing.sigma: 0.5, conformal.radii: [0.25], models_dir: ../runs/gtsrb/models/sigma-0.5}
    - {smoothing.sigma: 1, conformal.radii: [0.5], models_dir: ../runs/gtsrb/models/sigma-1}
