"""Frames, formulas, arrays and files in; centred designs that fold over row blocks out."""
