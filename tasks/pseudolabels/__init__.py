"""Masks from boxes for many photos: in a build, and for `ocsod pseudolabel`."""
