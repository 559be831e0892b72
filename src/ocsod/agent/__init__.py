"""OC-SODAgent: a language model draws boxes, SAM 2 masks them, and the model corrects what it sees."""
