"""One reader for each kind of results file. `read.py` tells them apart."""
