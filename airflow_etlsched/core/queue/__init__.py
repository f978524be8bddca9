"""The waiting jobs, kept in order between decisions."""
