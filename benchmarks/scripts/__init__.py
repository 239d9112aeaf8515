"""Small programs that the startup workload times as whole processes."""
