"""The command line. A command parses, makes one library call and prints."""
