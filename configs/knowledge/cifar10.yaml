# The paper's 30 rules for CIFAR-10.
weight: 1.5
circuits:
  - name: category
    rules:
      - bird, cat, deer, dog, frog, horse => animal
      - airplane, automobile, ship, truck => vehicle
  - name: place
    rules:
      - airplane, bird => sky
      - ship => water
      - automobile, cat, deer, dog, frog, horse, truck => land
  - name: feature
    rules:
      - cat, deer, dog, frog, horse => four_legs
      - bird => two_legs
      - airplane, automobile, truck => wheels
      - ship => no_legs_or_wheels
