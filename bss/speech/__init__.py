"""Speech as a few slow factors: analysis, the articulator model, the coded stream and words."""
