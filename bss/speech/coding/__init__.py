"""The articulator model and the coded stream."""
