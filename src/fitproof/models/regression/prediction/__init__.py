"""A fitted regression at new rows."""
