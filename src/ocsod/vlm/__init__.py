"""Access to language models: three back ends, and the store that saves asking twice."""
