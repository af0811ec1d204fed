"""Receipts: making, verifying and comparing them."""
