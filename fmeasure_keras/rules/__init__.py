"""Decision rules: the catalogue, fitting them on held-out rows, and the evidence for each."""
