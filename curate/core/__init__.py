"""What every layer shares: errors, digests, atomic writes, limits and the readers of users' files."""
