# The control for rules.yaml: a second classifier in place of the concepts' network, at the same cost.
extends: rules.yaml
training: {others_have: null}

models:
  - {file: main.onnx, outputs: classes, train: &few {learn_others: false, epochs: 33}}
  - file: second.onnx
    train: *few
    activation: softmax
    outputs: [also_stop, also_priority_road, also_yield, also_road_work, also_keep_right, also_turn_left,
              also_no_entry, also_no_vehicles, also_speed_50, also_end_of_limits, also_speed_20, also_speed_120]

knowledge: ../knowledge/gtsrb-agreement.yaml
