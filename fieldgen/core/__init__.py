"""What every part needs: errors, settings, progress, devices, safe outputs, and work on many cores."""
