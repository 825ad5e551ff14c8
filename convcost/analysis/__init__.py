"""What a graph costs: counts, fields, memory and time, by layer and by block."""
