"""A release in the formats of other trainers, one module a format."""
