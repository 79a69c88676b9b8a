train: images/train
val: images/val
names:
  0: red
  1: blue
