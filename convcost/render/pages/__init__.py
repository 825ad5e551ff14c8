"""What each command's result says, free of any format."""
