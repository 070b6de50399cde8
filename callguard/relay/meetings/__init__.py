"""Analysis of meetings that other services host, for the window page and the browser extension."""
