"""Figures for papers, as PDF, SVG or PNG. Import its modules late, as they need matplotlib."""
