# Four circuits for Animals with Attributes 2, with 324 rules. They are ours: the paper
# names its circuits, but does not publish its 187 rules.
#
# superclass is model-labelled: a language model grouped the classes by the taxonomy of
# mammals. The mole, the elephant and the bat have no group.
# The others are columns of AwA2's binary class × attribute matrix (Xian, Lampert, Schiele
# and Akata, 2018; ratings by Osherson et al. and Kemp et al.).
weight: 1.5
circuits:
  - name: superclass
    rules:
      - antelope, hippopotamus, moose, ox, sheep, giraffe, buffalo, deer, pig, cow => even_toed
      - horse, rhinoceros, zebra => odd_toed
      - killer_whale, blue_whale, humpback_whale, dolphin => cetacean
      - persian_cat, siamese_cat, tiger, leopard, bobcat, lion => feline
      - dalmatian, german_shepherd, fox, wolf, chihuahua, collie => canine
      - grizzly_bear, giant_panda, polar_bear => bear
      - skunk, weasel, otter, raccoon => musteloid
      - seal, walrus => pinniped
      - spider_monkey, gorilla, chimpanzee => primate
      - beaver, hamster, squirrel, rabbit, rat, mouse => rodent_or_rabbit
  - name: diet
    rules:
      - grizzly_bear, killer_whale, beaver, persian_cat, blue_whale, siamese_cat => fish
      - hippopotamus, leopard, humpback_whale, fox, seal, otter, giant_panda => fish
      - polar_bear, walrus, raccoon, dolphin => fish
      - grizzly_bear, killer_whale, dalmatian, persian_cat, german_shepherd => meat
      - siamese_cat, tiger, leopard, gorilla, fox, bat, wolf, chihuahua, rat => meat
      - weasel, bobcat, lion, polar_bear, collie, raccoon => meat
      - killer_whale, blue_whale, humpback_whale => plankton
      - antelope, horse, skunk, mole, hippopotamus, moose, spider_monkey, elephant => vegetation
      - gorilla, ox, sheep, chimpanzee, hamster, squirrel, rhinoceros, rabbit, bat => vegetation
      - giraffe, buffalo, zebra, giant_panda, deer, pig, mouse, raccoon, cow => vegetation
      - mole, chimpanzee, bat, rat => insects
  - name: appearance
    rules:
      - killer_whale, dalmatian, horse, german_shepherd, siamese_cat, leopard => patches
      - hamster, rabbit, giraffe, giant_panda, deer, pig, collie, raccoon, cow => patches
      - killer_whale, dalmatian, blue_whale, leopard, seal, giraffe, giant_panda => spots
      - deer, bobcat, pig, raccoon, cow => spots
      - skunk, tiger, zebra, raccoon => stripes
      - killer_whale, dalmatian, blue_whale, hippopotamus, humpback_whale, elephant => hairless
      - ox, seal, rhinoceros, bat, pig, walrus, dolphin => hairless
      - killer_whale, blue_whale, humpback_whale, seal, otter, walrus, dolphin => flippers
      - spider_monkey, gorilla, chimpanzee => hands
      - antelope, horse, moose, ox, sheep, rhinoceros, giraffe, buffalo, zebra => hooves
      - deer, pig, cow => hooves
      - horse, moose, giraffe, zebra, deer => longneck
      - antelope, moose, ox, rhinoceros, giraffe, buffalo, deer, cow => horns
      - elephant, rhinoceros, walrus => tusks
  - name: fur_colour
    rules:
      - grizzly_bear, killer_whale, dalmatian, horse, german_shepherd, siamese_cat => black
      - skunk, mole, tiger, leopard, spider_monkey, humpback_whale, gorilla, ox => black
      - sheep, seal, chimpanzee, hamster, rabbit, bat, wolf, chihuahua, rat, weasel => black
      - otter, buffalo, zebra, giant_panda, pig, raccoon, cow => black
      - killer_whale, dalmatian, persian_cat, horse, siamese_cat, skunk, tiger, ox => white
      - sheep, seal, hamster, rabbit, wolf, rat, zebra, giant_panda, pig, mouse => white
      - polar_bear, collie, raccoon, cow, dolphin => white
      - persian_cat, blue_whale, humpback_whale, dolphin => blue
      - grizzly_bear, beaver, horse, german_shepherd, siamese_cat, mole, leopard => brown
      - moose, spider_monkey, gorilla, ox, fox, seal, chimpanzee, hamster, squirrel => brown
      - rabbit, bat, giraffe, wolf, chihuahua, rat, weasel, otter, buffalo, deer => brown
      - bobcat, pig, lion, mouse, collie, walrus, cow => brown
      - persian_cat, horse, german_shepherd, blue_whale, siamese_cat, mole => gray
      - hippopotamus, spider_monkey, humpback_whale, elephant, ox, seal, hamster => gray
      - squirrel, rhinoceros, rabbit, bat, wolf, chihuahua, rat, weasel, pig, mouse => gray
      - walrus, raccoon, dolphin => gray
      - tiger, fox, giraffe, bobcat => orange
      - leopard, giraffe, bobcat, lion => yellow
