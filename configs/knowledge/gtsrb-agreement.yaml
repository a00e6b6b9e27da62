# Makes an ensemble of two classifiers: the second one calls each sign also_SIGN.
circuits:
  - name: agreement
    rules:
      - stop => also_stop
      - priority_road => also_priority_road
      - yield => also_yield
      - road_work => also_road_work
      - keep_right => also_keep_right
      - turn_left => also_turn_left
      - no_entry => also_no_entry
      - no_vehicles => also_no_vehicles
      - speed_50 => also_speed_50
      - end_of_limits => also_end_of_limits
      - speed_20 => also_speed_20
      - speed_120 => also_speed_120
