"""Reading corpora: finding their files, cutting them into shards, and getting at their text."""
