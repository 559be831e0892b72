"""The paper's rule-based filter, which decides which annotations become targets."""
