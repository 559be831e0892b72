"""Reading datasets as they are unpacked from their downloads."""
