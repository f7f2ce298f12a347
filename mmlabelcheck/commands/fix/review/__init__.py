"""`fix --reviewed`: carry the verdicts of a review into copies of the labels."""
