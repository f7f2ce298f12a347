"""Predict labels with no trained model: a frozen DINOv2, and small heads that take seconds to fit.

1. `dataset` lists the images and their labels, in the worker.
2. `features` gives each image a grid of about 430 cells, or several such tiles for small objects.
3. `learners` fits one head for each of five folds of the images.
4. `predictor` predicts each image with the head that has not seen its fold.

The predictions then go to the same judges as those of a trained model.
"""
