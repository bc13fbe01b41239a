"""Reading and holding the truth, and a model's scores for rows that it was not trained on."""
