"""Live capture from cameras, screens, network streams and files."""
