"""The metrics of salient object detection and of reasoning segmentation."""
