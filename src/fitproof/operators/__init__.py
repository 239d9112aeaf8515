"""Data as operators. Dense and sparse data differ here and nowhere else."""
