"""Compare the predictions of a trained model with the labels."""
