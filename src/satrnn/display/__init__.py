"""How results look in a terminal, a notebook and a figure. Nothing is measured here."""
