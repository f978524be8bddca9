"""Reading finished runs, to learn from them or export them."""
