"""The recipes that train a comparison's heads, and their networks."""
