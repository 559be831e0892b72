"""Fine-tuning the agent's model on a release. Only `batches`, `weights` and `trainer` need torch."""
