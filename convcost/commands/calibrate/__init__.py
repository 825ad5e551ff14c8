"""`calibrate`: a device profile, fitted to this machine."""
