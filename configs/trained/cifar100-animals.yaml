# AwA2's knowledge on CIFAR-100's photographs of twenty animals that AwA2 also has. This is not the
# AwA2 data set. Bear, cattle and whale take the attributes of a kind of each.
extends: [../base/trained.yaml, ../base/rules.yaml]
name: cifar100-animals
classes: [beaver, chimpanzee, cow, dolphin, elephant, fox, grizzly_bear, hamster, humpback_whale,
          leopard, lion, mouse, otter, rabbit, raccoon, seal, skunk, squirrel, tiger, wolf]

data:
  path: ../../data/cifar100   # or --set data.path=…: class folders under train/ and test/
  keep: [beaver, chimpanzee, cattle, dolphin, elephant, fox, bear, hamster, whale, leopard, lion,
         mouse, otter, rabbit, raccoon, seal, skunk, squirrel, tiger, wolf]

split: {calibration: 750, repeats: 20}
training: {epochs: 10, flip: true}
conformal: {radii: [0.125]}

models:
  - {file: cifar100-animals/sigma-0.25/main.onnx, outputs: classes}
  - file: cifar100-animals/sigma-0.25/concepts.onnx
    outputs:   # the 85 attributes, less longneck and flys, which none of these animals has
      [black, white, blue, brown, gray, orange, red, yellow, patches, spots, stripes, furry,
       hairless, toughskin, big, small, bulbous, lean, flippers, hands, hooves, pads, paws, longleg,
       tail, chewteeth, meatteeth, buckteeth, strainteeth, horns, claws, tusks, smelly, hops, swims,
       tunnels, walks, fast, slow, strong, weak, muscle, bipedal, quadrapedal, active, inactive,
       nocturnal, hibernate, agility, fish, meat, plankton, vegetation, insects, forager, grazer,
       hunter, scavenger, skimmer, stalker, newworld, oldworld, arctic, coastal, desert, bush,
       plains, forest, fields, jungle, mountains, ocean, ground, water, tree, cave, fierce, timid,
       smart, group, solitary, nestspot, domestic]

knowledge:
  circuits:
    - name: attributes
      matrix: ../../data/awa2   # or --set knowledge.circuits.0.matrix=/your/predicate-matrix-binary.txt
