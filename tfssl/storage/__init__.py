"""The files of runs and comparisons: their names, formats, and how they are opened again."""
