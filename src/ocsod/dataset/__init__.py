"""Reading and exporting a release."""
