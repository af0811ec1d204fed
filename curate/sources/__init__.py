"""Where a release's bytes come from: the Hub, a URL or local files."""
