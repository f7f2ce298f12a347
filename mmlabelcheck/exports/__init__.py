"""Recognise and read what a labelling tool has exported. One file for each format."""
