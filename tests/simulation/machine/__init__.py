"""The clock and the processes on which the product runs."""
