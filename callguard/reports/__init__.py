"""Self-contained HTML reports, with no script and no external resource."""
