"""A static site, figures and tables, from stored results alone."""
