"""Getting the official files of a source, and those of its photos that a build will draw."""
