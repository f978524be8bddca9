"""Tables and queries, through any DB-API driver."""
