"""Fine-tune the agent's model on a release. `run` needs no torch, so a wrong folder is refused at once."""
