"""`audit`: wrong labels and the causes of a bad score, from the predictions of a trained model."""
