"""What a table's columns and cells mean, whichever format it came from."""
