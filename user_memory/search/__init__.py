"""Ranking by words and by meaning. Import from the modules: most of them load numpy."""
