"""Calling vision-language models: three back ends, and a store of their replies."""
