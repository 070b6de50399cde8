"""Tokens, permissions, secrets, TLS and TURN credentials."""
