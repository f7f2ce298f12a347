"""Run a trained model over the real datasets.

Three experiments come first, each on 24 training images. One restores the normalisation and the
channel order that the checkpoint was trained with. One changes the val pipeline toward the training
pipeline, in up to three steps. The last estimates the statistics of BatchNorm again. A change is
reported if it raises the score by at least 6 points and by 15% of the new score, and if it helps on
val too. The rest of the audit then keeps that change.
"""
