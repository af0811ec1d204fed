"""Hash lists, and the scan of a corpus against one."""
