"""Adapters for the trainers that are not built on MMEngine.

They never run a trainer's code. The maps and the weights of BiSeNet and HRNet are read from the
user's copy of it, where that is found. They model this behaviour, as read from its source:

- BiSeNet: Masks are read as brightness, so palette PNGs do not give their ids. The ignore value is
  255 and cannot be configured. List lines are not trimmed.
- HRNet: `cityscapes` has a fixed `label_mapping` and 19 class weights, and loads no labels from a
  list with `test` in its path. `ade20k`, `cocostuff` and 59-class `pascal_ctx` subtract one, so 255
  becomes 254. `ROOT` needs its trailing slash. Classes other than `cityscapes` read the white of a
  1-bit mask as 255.
- SegNet: The class count is the `num_output` that feeds the loss. `class_weighting` counts only
  with `weight_by_label_freqs`. An `Accuracy` layer needs an `ignore_label` of its own, unless void
  is the number of classes, as in the tutorial. Images need one size unless the data layer resizes
  or crops them.
- Darknet: `classes` must agree between `.names` and each layer, and `filters` and
  `counters_per_class` follow from it. Training never reads the `classes` of `.data`, so that is
  only a warning. AlexeyAB's labels lie beside the images, or in `labels` for `JPEGImages` and
  COCO's year folders. If none is there, `images` becomes `labels`, as in PyTorch-YOLOv3.
  Classifiers are not checked.
- Ultralytics: The last `images` folder of a path becomes `labels`. Coordinates and keypoints may
  reach 1.01. `nc` has to equal the number of names. It leaves out images of under 10 pixels, PPM
  and GIF files, and list lines that end in a space. Semantic masks and depth maps are not checked.
"""
