"""`measure`: real inference, timed."""
