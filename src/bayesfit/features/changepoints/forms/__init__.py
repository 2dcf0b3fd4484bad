"""The forms in which a segment model's parts are written in Stan."""
