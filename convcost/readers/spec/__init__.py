"""The YAML spec language: `document` reads the file, `expressions` and `steps` parse it, `expand` runs it."""
