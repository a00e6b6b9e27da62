# Do the rules help? Three second opinions for the classifier at σ = 0.25: concepts from its own
# heads, concepts from a second network, and the classes again from a network of that same cost.
extends: [gtsrb.yaml, ../base/rules.yaml]
name: gtsrb-rules
training: {architecture: coarse32, epochs: 20}

sweep:
  - {name: heads, models_dir: gtsrb/sigma-0.25}
  - name: concepts
    models:
      - &main {file: gtsrb/sigma-0.25/main.onnx, heads: [{columns: 0-11, outputs: classes}]}
      - file: gtsrb/sigma-0.25/concepts.onnx
        train: &small {epochs: 8}
        outputs: [octagon, diamond, triangle, circle, red, blue, black, blank, digits_50, digits_20,
                  digits_120, arrow_right, arrow_left]
  - name: ensemble
    models:
      - *main
      - file: gtsrb/sigma-0.25/second.onnx
        train: *small
        activation: softmax
        outputs: [also_stop, also_priority_road, also_yield, also_road_work, also_keep_right,
                  also_turn_left, also_no_entry, also_no_vehicles, also_speed_50,
                  also_end_of_limits, also_speed_20, also_speed_120]
    knowledge: ../knowledge/gtsrb-agreement.yaml
