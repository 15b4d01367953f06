"""`lengthlab probe`: from two text files to findings, through the ordinary workflow."""
