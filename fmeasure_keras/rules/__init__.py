"""The decision rules, and how each is fitted to held-out rows."""
