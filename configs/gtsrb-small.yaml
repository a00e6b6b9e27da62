# gtsrb.yaml for a laptop: two small networks and fewer images.
extends: [gtsrb.yaml, base/small.yaml]
name: gtsrb-small
data: {sample: 2000}
training: {epochs: 12}

models:
  - {file: main.onnx, outputs: classes}
  - file: concepts.onnx
    outputs: [octagon, diamond, triangle, circle, red, blue, black,
              blank, digits_50, digits_20, digits_120, arrow_right, arrow_left]

sweep:
  settings:
    - {smoothing.sigma: 0.25, conformal.radii: [0.125], models_dir: ../runs/gtsrb-small/models/sigma-0.25}
    - {smoothing.sigma: 0.5, conformal.radii: [0.25], models_dir: ../runs/gtsrb-small/models/sigma-0.5}
    - {smoothing.sigma: 1, conformal.radii: [0.5], models_dir: ../runs/gtsrb-small/models/sigma-1}
