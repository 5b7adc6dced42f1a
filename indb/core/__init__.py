"""What every layer uses: errors, options, sources, array types and printable sections."""
