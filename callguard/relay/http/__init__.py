"""The relay's HTTP and WebSocket endpoints."""
