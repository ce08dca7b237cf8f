"""One screen to a file. A screen loads through `app`, off the event loop, and only draws."""
