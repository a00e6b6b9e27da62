# All test images of the COLEP paper's twelve signs, with a trained network. README.md says how it was made.
extends: [../gtsrb.yaml, ../base/trained.yaml]
training: {architecture: coarse48, epochs: 24}
smoothing: {sigma: 0.125}

models:
  - file: gtsrb/sigma-0.125/main.onnx
    heads:
      - {columns: 0-11, outputs: classes}
      - columns: 12-24
        outputs:
          [octagon, diamond, triangle, circle, red, blue, black, blank, digits_50, digits_20,
           digits_120, arrow_right, arrow_left]
