"""What a contest found, as figures, tables, sentences, plots and one page."""
