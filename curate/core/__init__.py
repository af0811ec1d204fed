"""What every layer shares: errors, digests, atomic writes, limits and readers of files."""
