"""Paddle-Lite's `.nb` files, and the rewrites of its optimiser that we undo."""
