"""The one loop over chains: devices, compiled chunks and progress."""
