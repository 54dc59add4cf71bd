"""What is kept on disk or in a bucket: workdirs, checkpoints and model folders."""
