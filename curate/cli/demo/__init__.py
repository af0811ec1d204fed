"""`curate demo`: its command, its story and the files that the story needs."""
