"""The NPU intermediate representation."""
