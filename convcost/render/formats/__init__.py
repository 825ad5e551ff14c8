"""How a page is written, with one module for each format."""
