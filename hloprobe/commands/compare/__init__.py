"""`compare`: times two programs, revisions or releases."""
