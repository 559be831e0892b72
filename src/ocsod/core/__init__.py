"""What every other package needs: workspace files, images, concurrency and progress."""
