"""What happens on many rows, tested on few by plans with lower thresholds."""
