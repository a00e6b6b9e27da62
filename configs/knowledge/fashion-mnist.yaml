# These rules are model-labelled: a language model wrote them from the classes' names.
weight: 1.5
circuits:
  - name: kind
    rules:
      - t_shirt, pullover, coat, shirt => top
      - sandal, sneaker, ankle_boot => footwear
      - trouser, dress => covers_legs
  - name: sleeves
    rules:
      - pullover, coat, shirt => long_sleeves
      - t_shirt, dress => bare_arms
  - name: detail
    rules:
      - coat, shirt => front_opening
      - sneaker, ankle_boot => closed_toe
      - sandal, bag => straps
      - ankle_boot => high_cut
