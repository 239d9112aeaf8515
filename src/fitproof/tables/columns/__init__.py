"""What a column is: its kind, labels, dates and totals."""
