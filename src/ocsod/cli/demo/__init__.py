"""The first build that a user sees: five photos, their masks, a config and a small model."""
