"""The evaluator's tools: datasets, lm-eval, Inspect, transformers and Croissant."""
