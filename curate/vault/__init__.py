"""Keys, signatures, members, encryption and DVC."""
