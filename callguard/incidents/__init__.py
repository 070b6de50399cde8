"""The incident log: stored calls, incidents, reviews and the audit record, with their exports and webhooks."""
