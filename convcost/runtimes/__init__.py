"""What a graph costs in time on a real runtime: device profiles, and a module for each runtime."""
