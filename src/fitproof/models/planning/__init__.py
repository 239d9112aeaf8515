"""Programs from LP and MPS files, and the plans that solve them."""
