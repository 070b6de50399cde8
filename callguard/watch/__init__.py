"""`callguard watch`: live checks of cameras, screens, streams and files."""
