"""The public operations, which tie the layers below together."""
