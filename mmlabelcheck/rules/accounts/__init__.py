"""What is lost quietly between the files and the scores, whatever the cause."""
