"""From result files to figures: readers, protocols and metrics."""
