"""Reading other programs' files and exports, and adding what is new in them."""
