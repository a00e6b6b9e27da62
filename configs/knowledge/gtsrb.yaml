# What twelve signs look like: the 30 rules of the COLEP authors' code (their paper
# counts 28). The concepts' names are ours, inferred from the signs that have them.
weight: 1.5
circuits:
  - name: shape
    rules:
      - stop => octagon
      - priority_road => diamond
      - yield, road_work => triangle
      - keep_right, turn_left, no_entry, no_vehicles => circle
      - speed_20, speed_50, speed_120, end_of_limits => circle
  - name: colour
    rules:
      - stop, yield, road_work, no_entry, no_vehicles => red
      - speed_20, speed_50, speed_120 => red
      - keep_right, turn_left => blue
      - end_of_limits => black
  - name: content
    rules:
      - yield, no_vehicles => blank
      - speed_20 => digits_20
      - speed_50 => digits_50
      - speed_120 => digits_120
      - keep_right => arrow_right
      - turn_left => arrow_left
