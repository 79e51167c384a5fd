"""Each Paddle file format, read into one `Program` and a `Scope`."""
