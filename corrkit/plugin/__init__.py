"""The hooks that plugins implement, and the registry that finds their components by name."""
