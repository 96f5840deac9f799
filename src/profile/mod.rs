//! Turns a lock into a directory, and finds what has drifted since.
