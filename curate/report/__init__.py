"""Self-contained HTML pages, with no text from the data."""
