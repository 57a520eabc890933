"""Figures. Each function looks at one dataset's cells, and gives None if the sweep lacks its numbers."""
