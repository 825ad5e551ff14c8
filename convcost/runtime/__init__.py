"""All that runs torch on our own account: building, verifying, measuring and calibrating."""
