"""From probabilities to label sets: GFM and LFP."""
