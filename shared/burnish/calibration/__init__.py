"""Station calibration: a camera's scale, flat field, white balance, tone response and focus."""
