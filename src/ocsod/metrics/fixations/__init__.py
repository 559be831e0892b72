"""The MIT/Tuebingen benchmark: how well maps, and the masks of a release, predict where people look."""
