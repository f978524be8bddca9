"""The default policy. docs/policy.md describes it."""
