"""The one loop over chains: devices, compiled chunks, checkpoints and progress."""
