"""Live checks of what the person on call meets, from the first command to the fix."""
