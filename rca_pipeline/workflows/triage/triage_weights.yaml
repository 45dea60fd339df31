# Written by benchmarks/fit_triage.py.
clue:
  sure_record: 0.37
  large: 0.62
  repeated: 0.83
  explains: 1.19
  brief: -0.26
  outward: -0.16
  side: -1.42
  common: -0.71
  chronic: -1.6
  late: -0.88
  relayed: -1.9
  unrelated: -0.57
  astray: -0.42
  misplaced: -1.53
  indirect: -0.1
sharpness: 2.7
unseen: 0.18
incident:
  constant: 0.15
  sure: 2.62
  large: 1.29
  effect: 1.09
  felt: 0.87
  noticed: 1.27
  side: -0.07
  load: -1.11
  brief: -2.04
