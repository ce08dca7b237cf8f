"""The screens. Each loads through `app`, off the event loop, and only draws."""
