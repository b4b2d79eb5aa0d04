"""Multiple alignments and HMMs. Each is read as one sequence, which is a `Family`."""
