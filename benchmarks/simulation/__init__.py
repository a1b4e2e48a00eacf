"""A grid in simulated time, on which two ways of sending pilots are compared."""
