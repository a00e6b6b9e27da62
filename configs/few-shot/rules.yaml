# GTSRB's twelve signs, from four physical signs of each. A second network learns six concepts from the
# other 31 signs too. Those signs' concepts are model-labelled. scripts/few-shot.sh runs this.
extends: [../gtsrb.yaml, ../base/trained.yaml]
data: {sample: 3000}
split: {tuning: 500}
conformal: {radii: [0.125], methods: [quorum, colep-quorum]}
attack: {limit: 400}

training:
  architecture: small-cnn
  optimizer: adamw
  learning_rate: 0.005
  weight_decay: 0.05
  batch_size: 64
  epochs: 3        # of all 43 signs; 33 of the twelve alone take as many steps
  per_class: 120   # frames: GTSRB lists the 30 of each sign together
  others:
    keep: [1, 3, 4, 5, 6, 7, 9, 10, 11, 16, 18, 19, 20, 21, 22, 23, 24, 26, 27, 28, 29, 30, 31,
           33, 35, 36, 37, 39, 40, 41, 42]
    sample: 12000
  others_have:
    triangle: [11, 18, 19, 20, 21, 22, 23, 24, 26, 27, 28, 29, 30, 31]
    circle: [1, 3, 4, 5, 6, 7, 9, 10, 16, 33, 35, 36, 37, 39, 40, 41, 42]
    red_ring: [1, 3, 4, 5, 7, 9, 10, 16]
    blue: [33, 35, 36, 37, 39, 40]
    grey_stripe: [6, 41, 42]
    digits: [1, 3, 4, 5, 6, 7]

models:
  - {file: main.onnx, outputs: classes, train: {learn_others: false, epochs: 33}}
  - {file: concepts.onnx, outputs: [triangle, circle, red_ring, blue, grey_stripe, digits]}

knowledge:
  circuits:
    - name: looks
      rules:
        - yield, road_work => triangle
        - keep_right, turn_left, no_entry, no_vehicles, speed_20, speed_50, speed_120, end_of_limits => circle
        - no_vehicles, speed_20, speed_50, speed_120 => red_ring
        - keep_right, turn_left => blue
        - end_of_limits => grey_stripe
        - speed_20, speed_50, speed_120 => digits
