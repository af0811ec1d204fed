"""Tables as people save them: CSV, TSV, JSONL, JSON, Parquet and xlsx, read alike."""
