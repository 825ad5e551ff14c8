"""Numbers that stand for many: SymPy formulas, and columns of a sweep. See `convcost.dims`."""
