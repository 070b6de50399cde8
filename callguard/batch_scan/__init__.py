"""`callguard scan`: judges files in parallel, and prints, records and reports the results."""
