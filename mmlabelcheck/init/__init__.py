"""`init`: from a labelling tool's export to a config that trains."""
