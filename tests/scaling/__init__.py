"""What happens on many rows, tested on few by lowering the thresholds."""
