"""Reading the user's datasets, as they lie on disk.

A reader lists each photo of a source as a `ListedPhoto`. A sampled photo is then decoded, and becomes an
`OpenedPhoto` that carries its labels in the upright frame. The filter makes a scene of it.
"""
