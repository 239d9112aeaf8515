"""From a file's bytes or another library's frame to cells."""
