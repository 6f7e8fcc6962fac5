"""`sweep`: times the program under each setting."""
