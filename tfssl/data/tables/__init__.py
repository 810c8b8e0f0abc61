"""Table file formats. `tfssl.data.table_io` selects one by the suffix of a path."""
