"""The orderings of the published methods. docs/published.md has their sources, and where they had to be interpreted."""
