"""Figures that need running totals over a whole schedule, which are slow in SQL."""
