"""The files of the transport commands. It imports the rest of `io`, and the solvers.

`distributions`, `images` and `bin_positions` read the input. A `distance_file` resumes from its
`block_log`.
"""
