"""The maths joined to the views, for Python users. The views load only when something is shown."""
