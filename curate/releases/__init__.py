"""What a release holds: specs, tables, IDs, catalogs, label rules, validation and pins."""
