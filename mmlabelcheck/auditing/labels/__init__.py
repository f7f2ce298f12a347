"""Compare the predictions of a trained model with the labels.

Every model makes some mistakes all the time. So a disagreement counts by how unusual it is in its
split.

- Masks are compared at up to 512 pixels on a side. A region counts by its size, by the model's
  confidence, and by how much of a whole labelled or predicted region it is. That is divided by what
  is usual for its pair of classes. Each mask is also moved by up to 5% of its side, to see whether
  it then fits better.
- A labelled object is compared with the others of its class, by the score and the IoU of its best
  detection. Where the model and the label both have a mask, the IoU is that of the masks.
- A detection without a label counts by how often those of its class and score do have one.

A class that the model has not learned gives no suspects, with one exception in masks: a label that
covers a far larger area of a learned class than the other labels of its class do. An example is a
whole road that is labelled as a pole.
"""
