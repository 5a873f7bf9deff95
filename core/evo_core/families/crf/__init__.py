"""Region labels from captions, boxes and masks: a multiscale noisy-OR conditional random field."""
