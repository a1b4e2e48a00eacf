"""Every decision, with no I/O and no clock: inputs and the time go in, changes come out."""
