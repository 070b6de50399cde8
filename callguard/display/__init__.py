"""Labels, overlays and log lines that present analysis results."""
