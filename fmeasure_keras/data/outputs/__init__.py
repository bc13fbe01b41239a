"""Files of a model's scores or predicted tags, lined up with a file of true labels."""
