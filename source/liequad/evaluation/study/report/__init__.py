"""A study's report, made from its stored results alone."""
