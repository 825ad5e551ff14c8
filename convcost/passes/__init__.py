"""Functions from a graph to a graph. The analyses then serve every kind of run."""
