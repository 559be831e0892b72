"""Photos and masks as pixels: reading them, and drawing on them."""
