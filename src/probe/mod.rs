//! Which roles a package can fill, judged from the contents of its files.
